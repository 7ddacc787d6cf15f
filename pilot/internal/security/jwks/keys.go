// Package jwks reads the JSON Web Key Sets that sidecars verify tokens with, and fetches those that are not inline.
package jwks

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
)

const minRSABits, maxRSABits = 1024, 8192

var (
	errNotASet = errors.New(`it is not a JSON object with a list of "keys"`)
	errNoKeys  = errors.New("it has no key for signatures")
)

// key has the members that Envoy reads. A JOSE library would not do, since the question is what Envoy takes.
type key struct {
	Type      string `json:"kty"`
	ID        string `json:"kid,omitempty"`
	Algorithm string `json:"alg,omitempty"`
	Use       string `json:"use,omitempty"`
	Curve     string `json:"crv,omitempty"`
	N         number `json:"n,omitempty"`
	E         number `json:"e,omitempty"`
	X         number `json:"x,omitempty"`
	Y         number `json:"y,omitempty"`
	Secret    number `json:"k,omitempty"`
}

// number is base64url, which some issuers pad.
type number []byte

func (n *number) UnmarshalText(text []byte) (err error) {
	*n, err = base64.RawURLEncoding.DecodeString(strings.TrimRight(string(text), "="))
	return err
}

func (n number) MarshalText() ([]byte, error) { return base64.RawURLEncoding.AppendEncode(nil, n), nil }

func (n number) value() *big.Int { return new(big.Int).SetBytes(n) }

// Usable returns the keys of a set that Envoy can verify with, as a set that it is sure to accept. That has no
// private key and nothing else of the text, and is the same in whatever order the keys came.
// The fault tells of the first key that had to be left out, and is never nil if none is left.
func Usable(text string) (set string, fault error) {
	var document struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if json.Unmarshal([]byte(text), &document) != nil || document.Keys == nil {
		return "", errNotASet
	}
	var usable []string
	for i, member := range document.Keys {
		if written, err := rewrite(member); err != nil {
			fault = cmp.Or(fault, fmt.Errorf("keys[%d]: %w", i, err))
		} else if written != "" {
			usable = append(usable, written)
		}
	}
	if len(usable) == 0 {
		return "", cmp.Or(fault, errNoKeys)
	}
	slices.Sort(usable)
	return `{"keys":[` + strings.Join(slices.Compact(usable), ",") + "]}", fault
}

// rewrite returns "" for a key that is meant for encryption. Its errors quote nothing of the text.
func rewrite(member []byte) (string, error) {
	var k key
	if json.Unmarshal(member, &k) != nil {
		return "", errors.New("a member has the wrong type, or is not base64url")
	}
	if k.Use == "enc" {
		return "", nil
	}
	if err := k.check(); err != nil {
		return "", err
	}
	written, err := json.Marshal(k)
	return string(written), err
}

func (k key) check() error {
	var algorithms []string
	var valid bool
	switch k.Type {
	case "RSA":
		n, e := k.N.value(), k.E.value()
		if bits := n.BitLen(); bits < minRSABits || bits > maxRSABits {
			return fmt.Errorf("expected an RSA key of %d to %d bits, found %d", minRSABits, maxRSABits, bits)
		}
		algorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}
		valid = n.Bit(0) == 1 && e.IsInt64() && (e.Int64() == 3 || e.Int64() == 65537)
	case "EC":
		for _, c := range curves {
			if k.Curve == c.Params().Name || k.Curve == "" && cmp.Or(k.Algorithm, "ES256") == c.algorithm {
				algorithms, valid = []string{c.algorithm}, isOnCurve(c.Curve, k.X.value(), k.Y.value())
			}
		}
	case "OKP":
		algorithms, valid = []string{"EdDSA"}, k.Curve == "Ed25519" && len(k.X) == ed25519.PublicKeySize
	case "oct":
		algorithms, valid = []string{"HS256", "HS384", "HS512"}, len(k.Secret) > 0
	default:
		return errors.New(`expected a "kty" of RSA, EC, OKP or oct`)
	}
	if !valid {
		return fmt.Errorf("it is not an %s key that Envoy can use", k.Type)
	}
	if k.Algorithm != "" && !slices.Contains(algorithms, k.Algorithm) {
		return fmt.Errorf(`expected an "alg" of %s`, strings.Join(algorithms, ", "))
	}
	return nil
}

var curves = []struct {
	elliptic.Curve
	algorithm string
}{{elliptic.P256(), "ES256"}, {elliptic.P384(), "ES384"}, {elliptic.P521(), "ES512"}}

func isOnCurve(curve elliptic.Curve, x, y *big.Int) bool {
	const uncompressed = 4
	bits := curve.Params().BitSize
	if x.BitLen() > bits || y.BitLen() > bits {
		return false
	}
	size := (bits + 7) / 8
	_, err := ecdsa.ParseUncompressedPublicKey(curve, slices.Concat([]byte{uncompressed}, x.FillBytes(make([]byte, size)), y.FillBytes(make([]byte, size))))
	return err == nil
}
