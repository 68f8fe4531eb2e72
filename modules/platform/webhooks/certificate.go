package webhooks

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

// CASecret holds the CA that replicas share. Each replica signs its own certificate with it.
const CASecret = "keelson-webhook-ca"

const (
	// certificateCheck bounds how long a damaged Secret or CA bundle goes unrepaired.
	certificateCheck = 10 * time.Second
	// bundleDelay is how long the API server gets to learn of a new CA before it is used.
	bundleDelay = 3 * time.Second
	// overlap is how long an old CA stays trusted, so that every replica can move on.
	overlap = 3 * certificateCheck
)

// bundleEdit turns a webhook's CA bundle into what it should be.
type bundleEdit func(bundle []byte) []byte

// publishFunc applies an edit to the CA bundle of every webhook.
type publishFunc func(context.Context, bundleEdit) error

// certificates is where the webhooks' serving certificate comes from.
type certificates interface {
	GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// refresh brings the certificate and the CA bundles up to date, and returns when it is next due.
	refresh(context.Context, publishFunc) (time.Duration, error)
}

// mountedCertificates are renewed by someone else, who also sets the CA bundles.
type mountedCertificates struct{ *certwatcher.CertWatcher }

func (m mountedCertificates) refresh(ctx context.Context, publish publishFunc) (time.Duration, error) {
	readErr := m.ReadCertificate()
	// Publishing also restores the webhooks of a module that was off.
	publishErr := publish(ctx, func(bundle []byte) []byte { return bundle })
	return certificateCheck, errors.Join(readErr, publishErr)
}

// ownCertificates move to a new CA in three steps, one for each refresh: add it to
// the bundles, serve a certificate that it signed, and remove the old CA from the bundles.
type ownCertificates struct {
	namespace string
	secrets   coreclient.SecretInterface
	log       logr.Logger
	clock     clock.PassiveClock

	serving atomic.Pointer[servingCert]
	// published is the newest CA that this replica has put in the bundles.
	published   []byte
	publishedAt time.Time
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

func (o *ownCertificates) refresh(ctx context.Context, publish publishFunc) (time.Duration, error) {
	authority, err := o.authority(ctx)
	if err != nil {
		return 0, fmt.Errorf("secret %s/%s: %w", o.namespace, CASecret, err)
	}
	caChanged := !bytes.Equal(o.published, authority.Cert)

	serving := o.serving.Load()
	if serving == nil || (!caChanged && !bytes.Equal(serving.issuer, authority.Cert)) {
		serving, err = issueServing(authority, o.namespace, o.clock.Now())
		if err != nil {
			return 0, err
		}
		o.serving.Store(serving)
	}

	dropOldCAs := !caChanged && o.clock.Since(o.publishedAt) >= overlap
	err = publish(ctx, func(bundle []byte) []byte {
		if dropOldCAs {
			bundle = nil
		}
		return pki.Bundle(authority.Cert, serving.issuer, bundle)
	})
	if err != nil || !caChanged {
		return certificateCheck, err
	}
	o.published = authority.Cert
	o.publishedAt = o.clock.Now()
	return bundleDelay, nil
}

// authority loads the CA. When replicas race to make or renew it, one write succeeds and the others read its result.
func (o *ownCertificates) authority(ctx context.Context) (authority *pki.Authority, err error) {
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err = retry.OnError(retry.DefaultRetry, lostRace, func() error {
		authority, err = o.loadOrStoreAuthority(ctx)
		return err
	})
	return authority, err
}

func (o *ownCertificates) loadOrStoreAuthority(ctx context.Context) (*pki.Authority, error) {
	secret, err := o.secrets.Get(ctx, CASecret, metav1.GetOptions{})
	absent := apierrors.IsNotFound(err)
	if absent {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: CASecret}, Type: corev1.SecretTypeTLS}
	} else if err != nil {
		return nil, err
	}
	stored := pki.Pair{Cert: secret.Data[corev1.TLSCertKey], Key: secret.Data[corev1.TLSPrivateKeyKey]}
	loaded, err := pki.LoadOrRenew(stored, CASecret, o.clock.Now())
	if err != nil || !loaded.Changed {
		return loaded.Authority, err
	}
	if loaded.Unusable != nil {
		o.log.Info("Making a webhook CA", "replacesDamagedOne", !absent)
	}
	secret.Data = map[string][]byte{corev1.TLSCertKey: loaded.Cert, corev1.TLSPrivateKeyKey: loaded.Key}
	if absent {
		_, err = o.secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		_, err = o.secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	return loaded.Authority, err
}

func issueServing(authority *pki.Authority, namespace string, now time.Time) (*servingCert, error) {
	pair, err := authority.Issue(pkix.Name{CommonName: webhookService}, []string{webhookService + "." + namespace + ".svc"}, now)
	if err != nil {
		return nil, err
	}
	leaf, err := tls.X509KeyPair(pair.Cert, pair.Key)
	return &servingCert{issuer: authority.Cert, leaf: leaf}, err
}
