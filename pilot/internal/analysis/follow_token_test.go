package analysis

import (
	"encoding/base64"
	"testing"
	"testing/synctest"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

func TestATokenHoldsOnlyInItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // Its clock stands at 946684800.
		for claims, want := range map[string]string{
			`{}`:                                   "",
			`{"nbf": 946684860, "exp": 946684740}`: "",
			`{"nbf": 0, "exp": 0}`:                 "",
			`{"nbf": 946684861}`:                   "the token is not valid before 2000-01-01T00:01:01Z",
			`{"nbf": 1e19}`:                        "the token is not valid before 9999-12-31T23:59:59Z",
			`{"exp": 946684739}`:                   "the token expired at 1999-12-31T23:58:59Z",
			`{"nbf": "0"}`:                         "the token's nbf is no number of seconds since 1970",
			`{"iat": -1}`:                          "the token's iat is no number of seconds since 1970",
		} {
			token := "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
			if _, got := checkToken(token, resolve.Issuer{JWTProvider: &ir.JWTProvider{}, Keys: "keys"}); got != want {
				t.Errorf("%s gives %q, want %q", claims, got, want)
			}
		}
	})
}
