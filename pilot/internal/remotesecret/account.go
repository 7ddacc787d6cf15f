package remotesecret

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/pilot/internal/security/ca"
)

const (
	// roleName is not Istio's, so that a role on which istiod relies is never touched.
	roleName       = "pilotd-reader"
	managedByLabel = "app.kubernetes.io/managed-by"
	manager        = "pilotd"
	istiosAccount  = "istio-reader-service-account"

	rolesPath    = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
	bindingsPath = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
)

func managed(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{managedByLabel: manager}}
}

func (j *job) path(plural string) string { return "/api/v1/namespaces/" + j.Namespace + "/" + plural }

func (j *job) accountPath() string { return j.path("serviceaccounts") + "/" + j.ServiceAccount }

func (j *job) ensureAccount(ctx context.Context) error {
	if !j.CreateServiceAccount {
		if _, err := get[corev1.ServiceAccount](ctx, j.admin, j.accountPath()); err != nil {
			return fmt.Errorf("find ServiceAccount %s/%s, as --create-service-account is off: %w", j.Namespace, j.ServiceAccount, err)
		}
		return nil
	}
	if err := j.ensureRole(ctx, roleName, readerRules()); err != nil {
		return err
	}
	if _, err := ensure(ctx, j, "/api/v1/namespaces", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: j.Namespace}}); err != nil {
		return err
	}
	account, err := ensure(ctx, j, j.path("serviceaccounts"), &corev1.ServiceAccount{
		ObjectMeta: managed(j.ServiceAccount), AutomountServiceAccountToken: new(false),
	})
	if err != nil {
		return err
	}
	if account.Labels[managedByLabel] != manager {
		j.say("warning: ServiceAccount %s/%s is not pilotd's own; the token also has whatever other rights it was given", j.Namespace, j.ServiceAccount)
	}
	if j.Serve {
		name := "pilotd-primary:" + j.WebhookConfigName
		if err := j.ensureRole(ctx, name, primaryRules(j.WebhookConfigName)); err != nil {
			return err
		}
		if err := j.bind(ctx, name); err != nil {
			return err
		}
	}
	return j.bind(ctx, roleName)
}

// bind makes a binding for each account, which lets several control planes read one cluster.
func (j *job) bind(ctx context.Context, role string) error {
	_, err := ensure(ctx, j, bindingsPath, &rbacv1.ClusterRoleBinding{
		ObjectMeta: managed(role + ":" + j.Namespace + ":" + j.ServiceAccount),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: j.Namespace, Name: j.ServiceAccount}},
	})
	return err
}

// primaryRules are what a control plane needs beyond reading, to be that of the cluster.
func primaryRules(webhookConfig string) []rbacv1.PolicyRule {
	core := []string{""}
	return []rbacv1.PolicyRule{
		{APIGroups: core, Resources: []string{"namespaces"}, Verbs: []string{"get"}},
		{APIGroups: core, Resources: []string{"configmaps"}, Verbs: []string{"create"}}, // Kubernetes cannot limit this to a name.
		{APIGroups: core, Resources: []string{"configmaps"}, ResourceNames: []string{ca.RootConfigMap}, Verbs: []string{"get", "update"}},
		{
			APIGroups: []string{"admissionregistration.k8s.io"}, Resources: []string{"mutatingwebhookconfigurations"},
			ResourceNames: []string{webhookConfig}, Verbs: []string{"get", "list", "watch", "update"},
		},
	}
}

// warnOfIstiod is needed because istiod reads the same Secret, and lists kinds that pilotd's role does not allow.
func (j *job) warnOfIstiod(ctx context.Context) {
	if _, err := get[corev1.ServiceAccount](ctx, j.admin, j.path("serviceaccounts")+"/"+istiosAccount); err == nil && j.ServiceAccount != istiosAccount {
		j.say("warning: an istiod may read this cluster, since it has the ServiceAccount %s/%s. This Secret replaces istioctl's, "+
			"with too few rights for istiod: apply it only where istiod has been stopped", j.Namespace, istiosAccount)
	}
}

// ensureRole brings pilotd's own role up to date, and neither changes nor uses anyone else's.
func (j *job) ensureRole(ctx context.Context, name string, rules []rbacv1.PolicyRule) error {
	role, err := ensure(ctx, j, rolesPath, &rbacv1.ClusterRole{ObjectMeta: managed(name), Rules: rules})
	if err != nil || role.AggregationRule == nil && reflect.DeepEqual(role.Rules, rules) {
		return err
	}
	if role.Labels[managedByLabel] != manager {
		return fmt.Errorf("ClusterRole %s has other rules and is not pilotd's own: delete it, or bring an account with --create-service-account=false", name)
	}
	role.Rules, role.AggregationRule = rules, nil
	if _, err := send(ctx, j.admin, http.MethodPut, rolesPath+"/"+name, role); err != nil {
		return fmt.Errorf("update ClusterRole %s: %w", name, err)
	}
	j.say("updated ClusterRole %s", name)
	return nil
}

func readerRules() []rbacv1.PolicyRule {
	var rules []rbacv1.PolicyRule
	for _, kind := range readKinds() {
		i := slices.IndexFunc(rules, func(rule rbacv1.PolicyRule) bool { return rule.APIGroups[0] == kind.group })
		if i < 0 {
			i, rules = len(rules), append(rules, rbacv1.PolicyRule{APIGroups: []string{kind.group}, Verbs: []string{"list", "watch"}})
		}
		rules[i].Resources = append(rules[i].Resources, kind.plural)
	}
	// The roots that the cluster's workloads trust are compared with the local ones.
	rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{ca.RootConfigMap}, Verbs: []string{"list", "watch"}})
	// The CA asks a workload's own cluster whose token it holds.
	return append(rules, rbacv1.PolicyRule{APIGroups: []string{"authentication.k8s.io"}, Resources: []string{"tokenreviews"}, Verbs: []string{"create"}})
}

// ensure returns the object of want's name in a collection, creating it if there is none.
func ensure[T any, P interface {
	*T
	metav1.Object
}](ctx context.Context, j *job, collection string, want P) (*T, error) {
	what, path := reflect.TypeFor[T]().Name()+" "+want.GetName(), collection+"/"+want.GetName()
	object, err := get[T](ctx, j.admin, path)
	if apierrors.IsNotFound(err) {
		if object, err = send[T](ctx, j.admin, http.MethodPost, collection, want); err == nil {
			j.say("created %s", what)
		} else if apierrors.IsAlreadyExists(err) {
			object, err = get[T](ctx, j.admin, path)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("set up %s: %w", what, err)
	}
	return object, nil
}
