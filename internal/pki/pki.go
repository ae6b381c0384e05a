// Package pki is a cluster's certificate authority, the identities that it
// issues, and the tokens with which a machine first asks for one.
//
// Only the controller's clock decides whether a certificate is valid, so a
// machine whose clock is wrong can still be told just that.
package pki

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"time"
)

const (
	// Life is how long a machine's certificate is valid.
	Life = 365 * 24 * time.Hour
	// RenewAfter is the age at which it is replaced.
	RenewAfter = 30 * 24 * time.Hour
)

// The span of certificates that do not expire, after RFC 5280.
var always, never = time.Unix(0, 0), time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC)

// Identity is a key, its certificate, and last in the chain the authority's.
type Identity struct{ tls.Certificate }

// Decode reads what Encode wrote.
func Decode(text []byte) (Identity, error) {
	certificate, err := tls.X509KeyPair(text, text)
	return Identity{certificate}, err
}

// Encode writes the key and the chain as PEM.
func (i Identity) Encode() ([]byte, error) {
	key, err := x509.MarshalPKCS8PrivateKey(i.PrivateKey)
	text := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
	for _, der := range i.Certificate.Certificate {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return text, err
}

// Authority returns the certificate at the end of the chain, in DER.
func (i Identity) Authority() []byte {
	return i.Certificate.Certificate[len(i.Certificate.Certificate)-1]
}

// Certified returns the same key with another chain.
func (i Identity) Certified(chain ...[]byte) (Identity, error) {
	leaf, err := x509.ParseCertificate(chain[0])
	return Identity{tls.Certificate{PrivateKey: i.PrivateKey, Certificate: chain, Leaf: leaf}}, err
}

// Due reports whether a certificate is old enough to be replaced.
func Due(leaf *x509.Certificate, now time.Time) bool {
	return now.After(leaf.NotAfter.Add(RenewAfter - Life))
}

// NewKey makes a key that only it vouches for, which is enough to prove in a
// handshake that one holds it.
func NewKey() (Identity, error) { return generate(lasting("applicant"), nil) }

func lasting(name string) *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: always, NotAfter: never, KeyUsage: x509.KeyUsageDigitalSignature}
}

// generate makes a key and certifies it: by the issuer, or with none by itself.
func generate(template *x509.Certificate, issuer *Authority) (Identity, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return Identity{}, err
	}
	fresh := Identity{tls.Certificate{PrivateKey: private, Leaf: template}}
	signer := fresh
	if issuer != nil {
		signer = issuer.Identity
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, public, signer.PrivateKey)
	if err != nil {
		return Identity{}, err
	}
	return fresh.Certified(append([][]byte{der}, signer.Certificate.Certificate...)...)
}

// Authority signs for one cluster.
type Authority struct{ Identity }

// NewAuthority makes a cluster's authority.
func NewAuthority() (*Authority, error) {
	template := lasting("Quad authority")
	template.IsCA, template.BasicConstraintsValid, template.MaxPathLenZero, template.KeyUsage = true, true, true, x509.KeyUsageCertSign
	identity, err := generate(template, nil)
	return &Authority{identity}, err
}

// Controller makes an identity that can answer machines. No machine's can.
func (a *Authority) Controller() (Identity, error) {
	template := lasting("Quad controller")
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	return generate(template, a)
}

// Issue certifies that the key in a certificate is the named machine's.
func (a *Authority) Issue(name string, holder *x509.Certificate, now time.Time) ([]byte, error) {
	template := lasting(name)
	template.NotAfter, template.ExtKeyUsage = now.Add(Life), []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	return x509.CreateCertificate(rand.Reader, template, a.Leaf, holder.PublicKey, a.PrivateKey)
}

// Errors of verification.
var (
	ErrStranger = errors.New("the certificate is not from this cluster's authority")
	ErrExpired  = errors.New("the certificate has expired")
)

// Verify returns the name of the machine that a certificate was issued to. The
// name is true even with ErrExpired.
func (a *Authority) Verify(leaf *x509.Certificate, now time.Time) (string, error) {
	if err := verify(leaf, a.Leaf, x509.ExtKeyUsageClientAuth); err != nil {
		return "", err
	}
	if now.After(leaf.NotAfter) {
		return leaf.Subject.CommonName, ErrExpired
	}
	return leaf.Subject.CommonName, nil
}

// verify checks all but the time.
func verify(leaf, authority *x509.Certificate, usage x509.ExtKeyUsage) error {
	roots := x509.NewCertPool()
	roots.AddCert(authority)
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots, CurrentTime: always, KeyUsages: []x509.ExtKeyUsage{usage}}); err != nil {
		return ErrStranger
	}
	return nil
}
