package pki

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base32"
	"encoding/hex"
	"errors"
	"strings"
)

const (
	tokenPrefix = "quad_"
	secretSize  = 16
	pinSize     = 24
)

// Pin stands for an authority: it is most of the hash of its certificate.
type Pin [pinSize]byte

// PinOf returns the pin of an authority's certificate in DER.
func PinOf(authority []byte) Pin {
	sum := sha256.Sum256(authority)
	return Pin(sum[:pinSize])
}

// VerifyController checks the chain that a controller showed.
func (p Pin) VerifyController(chain []*x509.Certificate) error {
	if len(chain) != 2 || PinOf(chain[1].Raw) != p {
		return ErrStranger
	}
	return verify(chain[0], chain[1], x509.ExtKeyUsageServerAuth)
}

// Token lets a machine join. Its pin shows the machine that it has reached the
// right controller, before it gives away the secret.
type Token struct {
	Secret [secretSize]byte
	Pin    Pin
}

// NewToken makes a token for an authority's cluster.
func (a *Authority) NewToken() Token {
	t := Token{Pin: PinOf(a.Authority())}
	rand.Read(t.Secret[:])
	return t
}

// Text is the token as one word.
func (t Token) Text() string {
	return tokenPrefix + strings.ToLower(base32.StdEncoding.EncodeToString(append(t.Secret[:], t.Pin[:]...)))
}

// ParseToken reads what Text wrote. Its error does not repeat the secret.
func ParseToken(text string) (Token, error) {
	body, prefixed := strings.CutPrefix(strings.TrimSpace(text), tokenPrefix)
	data, err := base32.StdEncoding.DecodeString(strings.ToUpper(body))
	if !prefixed || err != nil || len(data) != secretSize+pinSize {
		return Token{}, errors.New(`that is not a whole token; copy all of the command that "quad node token" prints`)
	}
	return Token{[secretSize]byte(data), Pin(data[secretSize:])}, nil
}

// Hash is all that is stored of a secret.
func Hash(secret []byte) string {
	sum := sha256.Sum256(secret)
	return hex.EncodeToString(sum[:])
}
