package authn

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
)

func TestOnlyAPlainSPIFFEIDIsAnIdentity(t *testing.T) {
	for text, valid := range map[string]bool{
		"spiffe://d/ns/shop/sa/web": true, "spiffe://d/ns/sa/sa/sa": true,
		"https://d/ns/shop/sa/web": false, "spiffe://d/ns/shop/sa/web/more": false, "spiffe://d/ns/shop/sa/web?x": false,
		"spiffe://u@d/ns/shop/sa/web": false, "spiffe://d/ns//sa/web": false, "spiffe://d/ns/shop%2Fsa%2Fweb": false,
	} {
		uri, err := url.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := parseSPIFFE(uri); (err == nil) != valid {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestVerdictsThatAreRefused(t *testing.T) {
	type verdict = authenticationv1.TokenReviewStatus
	account := authenticationv1.UserInfo{Username: "system:serviceaccount:shop:web", Groups: []string{"system:serviceaccounts"}}
	for want, refused := range map[string]verdict{
		"bad [token]":              {Error: "bad s3cret"},
		"does not confirm":         {Authenticated: true, User: account},
		`"admin" is not a service`: {Authenticated: true, Audiences: []string{Audience}, User: authenticationv1.UserInfo{Username: "admin"}},
		`web" is not a service`:    {Authenticated: true, Audiences: []string{Audience}, User: authenticationv1.UserInfo{Username: account.Username}},
	} {
		if _, err := identityOf(refused, "east", "s3cret"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestReviewsAreSharedAndForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			r     reviews
			asked atomic.Int32
		)
		expect := func(cluster, token string, total int32) {
			t.Helper()
			var callers sync.WaitGroup
			for range 1000 {
				callers.Go(func() {
					_, err := r.check(t.Context(), cluster, token, func(context.Context) (Identity, error) {
						asked.Add(1)
						time.Sleep(time.Millisecond)
						return Identity{}, nil
					})
					if err != nil {
						t.Error(err)
					}
				})
			}
			callers.Wait()
			if asked.Load() != total {
				t.Fatalf("%d reviews, want %d", asked.Load(), total)
			}
		}
		expect("east", "a", 1)
		expect("east", "a", 1)
		expect("west", "a", 2)
		time.Sleep(rememberFor)
		expect("east", "a", 3)

		brief := "x." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, time.Now().Unix()+5)) + ".x"
		expect("east", brief, 4)
		time.Sleep(5 * time.Second)
		expect("east", brief, 5)
	})
}
