package platform

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"

	"github.com/keelson-io/keelson/modules/platform/pki"
)

const (
	// authoritySecret holds the CA that replicas share. Each signs its own leaf.
	authoritySecret = "keelson-webhook-ca"
	// certificateCheck bounds how long a damaged Secret or CA bundle goes unrepaired.
	certificateCheck = 10 * time.Second
	// bundleDelay is how long the API server gets to learn of a new CA before it is used.
	bundleDelay = 3 * time.Second
	// overlap is how long an old CA stays trusted, so that every replica can move on.
	overlap = 3 * certificateCheck
)

// certificates is where the webhooks' serving certificate comes from.
type certificates interface {
	GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// refresh calls publish with the edit that CA bundles need, and returns when it is next due.
	refresh(ctx context.Context, publish func(edit func(bundle []byte) []byte) error) (time.Duration, error)
}

// mountedCertificates are someone else's to renew and to publish.
type mountedCertificates struct{ *certwatcher.CertWatcher }

func (m mountedCertificates) refresh(_ context.Context, publish func(func([]byte) []byte) error) (time.Duration, error) {
	return certificateCheck, errors.Join(m.ReadCertificate(), publish(func(bundle []byte) []byte { return bundle }))
}

// ownCertificates rotate in three steps: trust the new CA, serve under it, stop trusting the old.
type ownCertificates struct {
	namespace string
	secrets   coreclient.SecretInterface
	log       logr.Logger
	clock     clock.PassiveClock

	serving atomic.Pointer[servingCert]
	// published is the newest CA that this replica has put in the bundles, and since is when.
	published []byte
	since     time.Time
}

type servingCert struct {
	issuer []byte
	leaf   tls.Certificate
}

func (o *ownCertificates) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if serving := o.serving.Load(); serving != nil {
		return &serving.leaf, nil
	}
	return nil, errors.New("the serving certificate is not made yet")
}

func (o *ownCertificates) refresh(ctx context.Context, publish func(func([]byte) []byte) error) (time.Duration, error) {
	authority, err := o.authority(ctx)
	if err != nil {
		return 0, fmt.Errorf("secret %s/%s: %w", o.namespace, authoritySecret, err)
	}
	serving, news := o.serving.Load(), !bytes.Equal(o.published, authority.Cert)
	if serving == nil || !news && !bytes.Equal(serving.issuer, authority.Cert) {
		if serving, err = issueServing(authority, o.namespace, o.clock.Now()); err != nil {
			return 0, err
		}
		o.serving.Store(serving)
	}
	if err := publish(func(bundle []byte) []byte {
		if !news && o.clock.Since(o.since) >= overlap {
			bundle = nil
		}
		return pki.Bundle(authority.Cert, serving.issuer, bundle)
	}); err != nil || !news {
		return certificateCheck, err
	}
	o.published, o.since = authority.Cert, o.clock.Now()
	return bundleDelay, nil
}

// authority loads the CA, making or renewing it if need be. Of replicas that
// race, one write succeeds and the others read its result.
func (o *ownCertificates) authority(ctx context.Context) (authority *pki.Authority, err error) {
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err = retry.OnError(retry.DefaultRetry, lostRace, func() error {
		secret, err := o.secrets.Get(ctx, authoritySecret, metav1.GetOptions{})
		absent := apierrors.IsNotFound(err)
		if absent {
			secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: authoritySecret}, Type: corev1.SecretTypeTLS}
		} else if err != nil {
			return err
		}
		now := o.clock.Now()
		authority, err = pki.LoadAuthority(pki.Pair{Cert: secret.Data[corev1.TLSCertKey], Key: secret.Data[corev1.TLSPrivateKeyKey]})
		switch {
		case err != nil:
			o.log.Info("Making a webhook CA", "replacesDamagedOne", !absent)
			authority, err = pki.NewAuthority("keelson-webhook-ca", now)
		case now.After(authority.RenewAt()):
			authority, err = authority.Renew(now)
		default:
			return nil
		}
		if err != nil {
			return err
		}
		secret.Data = map[string][]byte{corev1.TLSCertKey: authority.Cert, corev1.TLSPrivateKeyKey: authority.Key}
		if absent {
			_, err = o.secrets.Create(ctx, secret, metav1.CreateOptions{})
		} else {
			_, err = o.secrets.Update(ctx, secret, metav1.UpdateOptions{})
		}
		return err
	})
	return authority, err
}

func issueServing(authority *pki.Authority, namespace string, now time.Time) (*servingCert, error) {
	pair, err := authority.Issue(pkix.Name{CommonName: webhookService}, []string{webhookService + "." + namespace + ".svc"}, now)
	if err != nil {
		return nil, err
	}
	leaf, err := tls.X509KeyPair(pair.Cert, pair.Key)
	return &servingCert{issuer: authority.Cert, leaf: leaf}, err
}
