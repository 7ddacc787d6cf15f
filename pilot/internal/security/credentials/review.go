package credentials

import (
	"context"
	"fmt"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// recheck is how soon a change to the cluster's RBAC takes effect. After a refusal, whose RoleBinding may be on its way, the pause starts at retry.
const recheck, retry, maxReviews = time.Minute, time.Second, 8

// keepReviewing lets the last answer stand while the cluster gives none.
func (s *Store) keepReviewing(account model.Account, r *reader, secret string, asked *review) {
	owner := fmt.Sprintf("credentials/review/%p", asked)
	defer s.Findings.Set(owner)
	for pause := retry; r.ctx.Err() == nil; pause = min(2*pause, recheck) {
		s.turns <- struct{}{}
		allowed, err := s.MayRead(r.ctx, account, secret)
		<-s.turns
		s.mu.Lock()
		if len(asked.askers) == 0 {
			delete(r.reviews, secret)
			s.mu.Unlock()
			return
		}
		allowed = allowed || err != nil && asked.allowed
		asked.answered, asked.allowed = true, allowed
		for f := range asked.askers {
			s.serve(f)
		}
		s.mu.Unlock()
		if allowed {
			pause = recheck
			s.Findings.Set(owner)
		} else {
			s.Findings.Set(owner, refusal(account, secret, err))
		}
		select {
		case <-r.ctx.Done():
		case <-time.After(pause):
		}
	}
}

func refusal(account model.Account, secret string, err error) model.Finding {
	cause := "the account may not get it"
	if err != nil {
		cause = "the account's rights cannot be checked: " + err.Error()
	}
	return model.Finding{
		Severity: model.Error, Object: model.ObjectRef{Kind: "Secret", Namespace: account.Namespace, Name: secret},
		Cause: "a gateway that runs as " + account.Name + " asks for it, but " + cause, Effect: "the gateway refuses the connections that need it",
	}
}

// ReviewsOf returns an Options.MayRead that asks a cluster. Without one there is no RBAC, and a certificate of the namespace is enough.
func ReviewsOf(cluster *kubeclient.Client) func(context.Context, model.Account, string) (bool, error) {
	return func(ctx context.Context, account model.Account, secret string) (bool, error) {
		if cluster == nil {
			return true, nil
		}
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + account.Namespace + ":" + account.Name,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: account.Namespace, Verb: "get", Resource: "secrets", Name: secret},
		}}
		err := cluster.Create(ctx, kubeclient.Resource{Group: authorizationv1.GroupName, Version: "v1", Plural: "subjectaccessreviews"}, review)
		return review.Status.Allowed, err
	}
}
