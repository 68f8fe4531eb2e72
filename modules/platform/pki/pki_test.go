package pki

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestARenewedAuthorityStillVouchesForOldLeaves(t *testing.T) {
	authority := must(NewAuthority("root", time.Now()))
	pair := must(authority.Issue(pkix.Name{CommonName: "leaf"}, []string{"::1"}, time.Now()))
	later := authority.RenewAt().Add(time.Hour)
	renewed := must(LoadAuthority(must(authority.Renew(later)).Pair))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(renewed.Cert)
	if _, err := must(tls.X509KeyPair(pair.Cert, pair.Key)).Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "::1", CurrentTime: later}); err != nil {
		t.Error(err)
	}
	if !renewed.RenewAt().After(later) {
		t.Error("the renewed authority is due for renewal")
	}
}

func TestOnlyAMatchingPairThatMaySignIsAnAuthority(t *testing.T) {
	one, other := must(NewAuthority("one", time.Now())), must(NewAuthority("other", time.Now()))
	for name, pair := range map[string]Pair{
		"nothing": {}, "another's key": {one.Cert, other.Key}, "a leaf": must(one.Issue(pkix.Name{}, []string{"host"}, time.Now())),
	} {
		if _, err := LoadAuthority(pair); err == nil {
			t.Errorf("%s loads", name)
		}
	}
}
