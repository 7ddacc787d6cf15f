package remotesecret

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
)

const (
	shortestLifetime = 10 * time.Minute
	fallbackLifetime = 365 * 24 * time.Hour
	// controllerPatience is how long the token controller gets to fill a Secret.
	controllerPatience = 5 * time.Second
)

func (j *job) token(ctx context.Context) (string, error) {
	if j.Duration == 0 {
		if token, err := j.lastingToken(ctx); token != "" || err != nil {
			return token, err
		}
	}
	lifetime := cmp.Or(j.Duration, fallbackLifetime)
	request, err := send(ctx, j.admin, http.MethodPost, j.accountPath()+"/token", &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(lifetime.Seconds()))},
	})
	if err != nil {
		return "", fmt.Errorf("request a token: %w", err)
	}
	// The API server may grant less than was asked.
	j.say("the token expires at %s; run this command and apply its output again before then",
		request.Status.ExpirationTimestamp.UTC().Format(time.RFC3339))
	return request.Status.Token, nil
}

// lastingToken returns the token of the account's token Secret, or "" if no controller fills it.
func (j *job) lastingToken(ctx context.Context) (string, error) {
	want := &corev1.Secret{ObjectMeta: managed(j.ServiceAccount + "-pilotd-token"), Type: corev1.SecretTypeServiceAccountToken}
	want.Annotations = map[string]string{corev1.ServiceAccountNameKey: j.ServiceAccount}
	name, path := j.Namespace+"/"+want.Name, j.path("secrets")+"/"+want.Name
	secret, err := ensure(ctx, j, j.path("secrets"), want)
	if err != nil {
		return "", err
	}
	for deadline := time.Now().Add(controllerPatience); ; time.Sleep(pollInterval) {
		if secret.Type != want.Type || secret.Annotations[corev1.ServiceAccountNameKey] != j.ServiceAccount {
			return "", fmt.Errorf("the Secret %s is not a token of %s: delete it, or use --duration", name, j.ServiceAccount)
		}
		if token := secret.Data[corev1.ServiceAccountTokenKey]; len(token) > 0 {
			j.say("the token does not expire; to revoke it, delete Secret %s in the remote cluster", name)
			return string(token), nil
		}
		if time.Now().After(deadline) {
			break
		}
		if secret, err = get[corev1.Secret](ctx, j.admin, path); err != nil {
			return "", fmt.Errorf("read Secret %s: %w", name, err)
		}
	}
	j.say("warning: no token controller filled Secret %s within %s, so the token is one that expires", name, controllerPatience)
	// A controller that came later would mint a lasting credential that nobody knows of.
	if secret.Labels[managedByLabel] == manager {
		if err := j.admin.Delete().AbsPath(path).Do(ctx).Error(); err != nil {
			j.say("warning: cannot delete the empty Secret %s: %v", name, err)
		}
	}
	return "", nil
}
