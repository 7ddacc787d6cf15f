package authn

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/utils/lru"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
)

const (
	// Audience is what a workload's token must be issued for.
	Audience      = "istio-ca"
	maxTokenBytes = 16 << 10

	// rememberFor is how long a token may still work after it was revoked.
	rememberFor   = 30 * time.Second
	maxRemembered = 20_000
	// maxReviews is how many reviews one API server is asked for at a time.
	maxReviews = 64
	// reviewTimeout includes the wait for a turn.
	reviewTimeout = 30 * time.Second
)

var tokenReviews = kubeclient.Resource{Group: "authentication.k8s.io", Version: "v1", Plural: "tokenreviews"}

// review asks a cluster whose token this is.
func review(ctx context.Context, client *kubeclient.Client, cluster, token string) (Identity, error) {
	request := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{Audience}}}
	if err := client.Create(ctx, tokenReviews, request); err != nil {
		return Identity{}, fmt.Errorf("%w: TokenReview in cluster %q: %s", ErrUndecided, cluster, redact(err.Error(), token))
	}
	return identityOf(request.Status, cluster, token)
}

func identityOf(verdict authenticationv1.TokenReviewStatus, cluster, token string) (Identity, error) {
	if !verdict.Authenticated || verdict.Error != "" {
		return Identity{}, fmt.Errorf("cluster %q does not accept it for audience %s: %s", cluster, Audience, redact(verdict.Error, token))
	}
	// An authenticator that knows nothing of audiences accepts the API server's own tokens.
	if !slices.Contains(verdict.Audiences, Audience) {
		return Identity{}, fmt.Errorf("cluster %q does not confirm its audience %s", cluster, Audience)
	}
	name, isAccount := strings.CutPrefix(verdict.User.Username, "system:serviceaccount:")
	if !isAccount || !slices.Contains(verdict.User.Groups, "system:serviceaccounts") {
		return Identity{}, fmt.Errorf("%q is not a service account", verdict.User.Username)
	}
	namespace, account, _ := strings.Cut(name, ":")
	id := Identity{Namespace: namespace, ServiceAccount: account}
	return id, id.Validate()
}

func redact(text, token string) string { return strings.ReplaceAll(text, token, "[token]") }

// reviews spares API servers: callers with one token share a review, and a good one is remembered.
type reviews struct {
	setUp    sync.Once
	accepted *lru.Cache // of acceptance, by a digest of cluster and token
	running  singleflight.Group
	turns    sync.Map // of *semaphore.Weighted, by cluster, so that one that hangs delays no other
}

type acceptance struct {
	id    Identity
	until time.Time
}

func (r *reviews) check(ctx context.Context, cluster, token string, ask func(context.Context) (Identity, error)) (Identity, error) {
	r.setUp.Do(func() { r.accepted = lru.New(maxRemembered) })
	digest := sha256.Sum256([]byte(token))
	key := string(digest[:]) + cluster
	if known, ok := r.accepted.Get(key); ok && time.Now().Before(known.(acceptance).until) {
		return known.(acceptance).id, nil
	}
	outcome := r.running.DoChan(key, func() (any, error) {
		// Others may be waiting for this review, so it outlives the caller that began it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reviewTimeout)
		defer cancel()
		stored, _ := r.turns.LoadOrStore(cluster, semaphore.NewWeighted(maxReviews))
		turns := stored.(*semaphore.Weighted)
		if turns.Acquire(ctx, 1) != nil {
			return Identity{}, fmt.Errorf("%w: cluster %q is busy with the limit of %d token reviews at a time", ErrUndecided, cluster, maxReviews)
		}
		defer turns.Release(1)
		id, err := ask(ctx)
		if err == nil {
			r.accepted.Add(key, acceptance{id, time.Now().Add(min(rememberFor, lifeLeft(token)))})
		}
		return id, err
	})
	select {
	case result := <-outcome:
		return result.Val.(Identity), result.Err
	case <-ctx.Done():
		return Identity{}, fmt.Errorf("%w: %w", ErrUndecided, ctx.Err())
	}
}

// lifeLeft reads the expiry of a token that a cluster has accepted.
func lifeLeft(token string) time.Duration {
	if expiry := ExpiryOf(token); !expiry.IsZero() {
		return time.Until(expiry)
	}
	return rememberFor
}

// ExpiryOf returns when a token says that it expires, or zero.
func ExpiryOf(token string) time.Time {
	_, rest, _ := strings.Cut(token, ".")
	payload, _, _ := strings.Cut(rest, ".")
	var claims struct {
		Expiry int64 `json:"exp"`
	}
	data, err := base64.RawURLEncoding.DecodeString(payload)
	if err != nil || json.Unmarshal(data, &claims) != nil || claims.Expiry == 0 {
		return time.Time{}
	}
	return time.Unix(claims.Expiry, 0)
}
