// Package pki makes small certificate authorities and their leaves.
package pki

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	lifetime = 10 * 365 * 24 * time.Hour
	// renewBefore leaves a year for the holders of the old certificate to restart.
	renewBefore = 365 * 24 * time.Hour
	// backdate allows for clocks that run behind.
	backdate = 5 * time.Minute
)

// Pair is a certificate and its private key, both as PEM.
type Pair struct{ Cert, Key []byte }

// Authority signs certificates.
type Authority struct {
	Pair
	cert *x509.Certificate
	key  crypto.Signer
}

// NewAuthority makes a self-signed ECDSA P-256 authority that lasts ten years.
func NewAuthority(commonName string, now time.Time) (*Authority, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	return selfSign(pkix.Name{CommonName: commonName}, key, now)
}

// LoadAuthority checks that the pair belongs together and may sign.
func LoadAuthority(pair Pair) (*Authority, error) {
	parsed, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return nil, err
	}
	key, ok := parsed.PrivateKey.(crypto.Signer)
	if !ok || !parsed.Leaf.IsCA {
		return nil, errors.New("the certificate is not that of a certificate authority")
	}
	return &Authority{Pair: pair, cert: parsed.Leaf, key: key}, nil
}

// Loaded is the result of LoadOrRenew.
type Loaded struct {
	*Authority
	// Changed says that the authority is new or renewed, and must be stored.
	Changed bool
	// Unusable is why the stored pair was replaced. It is also set if there was none.
	Unusable error
}

// LoadOrRenew returns the stored authority, renewed if that is due. If the pair is empty or damaged, it makes a new one.
func LoadOrRenew(stored Pair, commonName string, now time.Time) (Loaded, error) {
	authority, unusable := LoadAuthority(stored)
	if unusable != nil {
		fresh, err := NewAuthority(commonName, now)
		return Loaded{Authority: fresh, Changed: true, Unusable: unusable}, err
	}
	if now.After(authority.RenewAt()) {
		renewed, err := authority.Renew(now)
		return Loaded{Authority: renewed, Changed: true}, err
	}
	return Loaded{Authority: authority}, nil
}

// RenewAt is when the certificate should be replaced.
func (a *Authority) RenewAt() time.Time { return a.cert.NotAfter.Add(-renewBefore) }

// Renew keeps the key and subject, so that existing leaves stay valid.
func (a *Authority) Renew(now time.Time) (*Authority, error) {
	return selfSign(a.cert.Subject, a.key, now)
}

// Issue makes a key and a certificate for both servers and clients. Each host is
// an IP address or a DNS name. The certificate expires with the authority.
func (a *Authority) Issue(subject pkix.Name, hosts []string, now time.Time) (Pair, error) {
	return a.IssueUntil(subject, hosts, now, a.cert.NotAfter)
}

// IssueUntil is Issue with an expiry of its own.
func (a *Authority) IssueUntil(subject pkix.Name, hosts []string, now, expiry time.Time) (Pair, error) {
	key, err := newKey()
	if err != nil {
		return Pair{}, err
	}
	template := &x509.Certificate{
		Subject:     subject,
		NotBefore:   now.Add(-backdate),
		NotAfter:    expiry,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(template, key, a.cert, a.key)
}

// Bundle joins the certificates of PEM texts, once each and in a fixed order. It skips a damaged text.
func Bundle(texts ...[]byte) []byte {
	var all []*x509.Certificate
	for _, text := range texts {
		if parsed, err := cert.ParseCertsPEM(text); err == nil {
			all = append(all, parsed...)
		}
	}
	slices.SortFunc(all, func(a, b *x509.Certificate) int { return bytes.Compare(a.Raw, b.Raw) })
	bundle, _ := cert.EncodeCertificates(slices.CompactFunc(all, (*x509.Certificate).Equal)...) // a buffer takes every write
	return bundle
}

func newKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

func selfSign(subject pkix.Name, key crypto.Signer, now time.Time) (*Authority, error) {
	template := &x509.Certificate{
		Subject:               subject,
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(lifetime),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	pair, err := sign(template, key, template, key)
	if err != nil {
		return nil, err
	}
	return LoadAuthority(pair)
}

// sign leaves the serial number unset, so that crypto/x509 draws a random one.
func sign(template *x509.Certificate, key crypto.Signer, issuer *x509.Certificate, issuerKey crypto.Signer) (Pair, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), issuerKey)
	if err != nil {
		return Pair{}, err
	}
	certPEM, certErr := cert.EncodeCertificates(&x509.Certificate{Raw: der})
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return Pair{Cert: certPEM, Key: keyPEM}, errors.Join(certErr, keyErr)
}
