package platform

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509/pkix"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/keelson-io/keelson/modules/platform/pki"
)

// authoritySecret holds the CA that replicas share. Each signs its own leaf.
const authoritySecret = "keelson-webhook-ca"

type servingCert struct {
	issuer []byte
	leaf   tls.Certificate
}

// authority loads the CA, making or renewing it if need be. Of replicas that
// race, one write succeeds and the others read its result.
func (w *webhooks) authority(ctx context.Context) (authority *pki.Authority, err error) {
	secrets := w.kube.CoreV1().Secrets(w.cfg.Namespace)
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err = retry.OnError(retry.DefaultRetry, lostRace, func() error {
		secret, err := secrets.Get(ctx, authoritySecret, metav1.GetOptions{})
		absent := apierrors.IsNotFound(err)
		if absent {
			secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: authoritySecret}, Type: corev1.SecretTypeTLS}
		} else if err != nil {
			return err
		}
		now := w.clock.Now()
		authority, err = pki.LoadAuthority(pki.Pair{Cert: secret.Data[corev1.TLSCertKey], Key: secret.Data[corev1.TLSPrivateKeyKey]})
		switch {
		case err != nil:
			w.log.Info("Making a webhook CA", "replacesDamagedOne", !absent)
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
			_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
		} else {
			_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
		}
		return err
	})
	return authority, err
}

func (w *webhooks) serveUnder(authority *pki.Authority) error {
	if serving := w.serving.Load(); serving != nil && bytes.Equal(serving.issuer, authority.Cert) {
		return nil
	}
	host := webhookService + "." + w.cfg.Namespace + ".svc"
	pair, err := authority.Issue(pkix.Name{CommonName: webhookService}, []string{host}, w.clock.Now())
	if err != nil {
		return err
	}
	leaf, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return err
	}
	w.serving.Store(&servingCert{issuer: authority.Cert, leaf: leaf})
	return nil
}
