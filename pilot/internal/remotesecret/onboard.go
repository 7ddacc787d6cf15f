package remotesecret

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/security/ca"
)

const (
	webhooksPath                        = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/"
	securePort, hooksPort, eastWestPort = 15012, 443, 15443
)

// Onboarding holds the flags of `pilotd onboard`.
type Onboarding struct {
	Options
	// Primary is the context of the cluster where pilotd runs.
	Primary string
	// Address is where the remote cluster reaches pilotd. If it is empty, pilotd's Service tells.
	Address     string
	WebhookPort int32
	Network     string
	// Wait is how long the root gets to appear.
	Wait time.Duration
}

type onboarding struct {
	*job
	flags   Onboarding
	primary api
}

// Onboard makes the primary's pilotd the control plane of a cluster that has none. It writes its progress to messages.
func Onboard(ctx context.Context, flags Onboarding, messages io.Writer) error {
	flags.Serve = true
	o := onboarding{job: &job{Options: flags.Options, messages: messages}, flags: flags}
	if err := o.run(ctx); err != nil {
		return errors.New(o.redact(err.Error()))
	}
	return nil
}

func (o onboarding) run(ctx context.Context) error {
	if err := o.flags.check(); err != nil {
		return err
	}
	admin, err := o.connect()
	if err != nil {
		return err
	}
	if _, o.primary, err = o.open(o.flags.Primary); err != nil {
		return err
	}
	// The remote cluster gets the primary's webhooks, and so the same labels and default template.
	hooks, err := get[registrationv1.MutatingWebhookConfiguration](ctx, o.primary, webhooksPath+o.WebhookConfigName)
	if err != nil || len(hooks.Webhooks) == 0 || hooks.Webhooks[0].ClientConfig.Service == nil {
		return fmt.Errorf("the primary has no injection webhook of pilotd's chart (see --webhookConfigName): %w", cmp.Or(err, errors.New("it names no Service")))
	}
	service := hooks.Webhooks[0].ClientConfig.Service.Name
	fromChart, err := o.checkVacant(ctx, service)
	if err == nil && !fromChart {
		o.flags.Address, err = o.primaryAddress(ctx, service)
	}
	if err != nil {
		return err
	}
	secret, err := o.makeSecret(ctx, admin)
	if err == nil && o.flags.Network != "" { // It comes first, or the cluster's endpoints would pass for direct ones.
		err = o.apply(ctx, o.admin, "/api/v1/namespaces/", "v1", "Namespace", &corev1.Namespace{
			ObjectMeta: metav1.ObjectMeta{Name: o.Namespace, Labels: map[string]string{model.NetworkLabel: o.flags.Network}},
		})
	}
	if err == nil {
		err = o.apply(ctx, o.primary, o.path("secrets/"), "v1", "Secret", secret)
	}
	if err == nil {
		err = o.awaitRoot(ctx)
	}
	if err != nil || fromChart {
		return err
	}
	if err := o.applyService(ctx, service); err != nil {
		return err
	}
	// These come last, since no pod that is to be injected can start until they work.
	hooks.ObjectMeta = managed(hooks.Name)
	for _, hook := range hooks.Webhooks {
		if to := hook.ClientConfig.Service; to != nil {
			to.Path = new("/inject/cluster/" + o.Name)
		}
	}
	return o.apply(ctx, o.admin, webhooksPath, registrationv1.SchemeGroupVersion.String(), "MutatingWebhookConfiguration", hooks)
}

func (f Onboarding) check() error {
	_, err := netip.ParseAddr(f.Address)
	switch {
	case f.Primary == "" || f.Context == "":
		return errors.New("--context and --primary are required: they name the new cluster, and the one where pilotd runs")
	case f.Address != "" && err != nil && len(validation.IsDNS1123Subdomain(f.Address)) > 0:
		return fmt.Errorf("--address %q: want an IP address or a DNS name, with no port", f.Address)
	case len(validation.IsValidPortNum(int(f.WebhookPort))) > 0:
		return fmt.Errorf("--webhookPort %d is not a port", f.WebhookPort)
	case len(validation.IsValidLabelValue(f.Network)) > 0:
		return fmt.Errorf("--network %q is not a valid label value", f.Network)
	}
	return nil
}

// checkVacant refuses a cluster that has a control plane, and reports whether the chart's profile has prepared it.
func (o onboarding) checkVacant(ctx context.Context, name string) (fromChart bool, err error) {
	services, err := get[corev1.ServiceList](ctx, o.admin, o.path("services"))
	if err != nil {
		return false, fmt.Errorf("the remote cluster: %w", err)
	}
	for _, service := range services.Items {
		hasPort := func(port int32) bool {
			return slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port })
		}
		ours, charts := service.Labels[managedByLabel] == manager, service.Labels["app.kubernetes.io/name"] == manager
		switch {
		case service.Name != name && (!hasPort(securePort) || hasPort(eastWestPort)): // Istio's gateway passes the secure port on.
		case len(service.Spec.Selector) > 0 || !ours && !charts:
			return false, fmt.Errorf("the cluster has a control plane already, behind its Service %s/%s; to share only its endpoints, use pilotd remote-secret", o.Namespace, service.Name)
		case service.Name == name:
			fromChart = !ours
		}
	}
	return fromChart, nil
}

func (o onboarding) primaryAddress(ctx context.Context, name string) (string, error) {
	if o.flags.Address != "" {
		return o.flags.Address, nil
	}
	service, err := get[corev1.Service](ctx, o.primary, o.path("services/")+name)
	if err != nil {
		return "", fmt.Errorf("the primary: %w", err)
	}
	addresses := service.Spec.ExternalIPs
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		addresses = append(addresses, ingress.IP, ingress.Hostname)
	}
	if address := cmp.Or(addresses...); address != "" {
		return address, nil
	}
	return "", fmt.Errorf("the primary's Service %s/%s has no outside address; give it the type LoadBalancer, or give --address", o.Namespace, name)
}

// applyService gives pilotd the name in the remote cluster that it has in its own, which is the one in its certificate.
func (o onboarding) applyService(ctx context.Context, name string) error {
	service := &corev1.Service{ObjectMeta: managed(name), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{
		{Name: "https-dns", Port: securePort, TargetPort: intstr.FromInt32(securePort)}, {Name: "https-webhook", Port: hooksPort, TargetPort: intstr.FromInt32(o.flags.WebhookPort)},
	}}}
	ip, err := netip.ParseAddr(o.flags.Address)
	if err != nil {
		if o.flags.WebhookPort != hooksPort {
			return errors.New("--webhookPort needs an IP address in --address")
		}
		service.Spec.Type, service.Spec.ExternalName = corev1.ServiceTypeExternalName, o.flags.Address
		return o.apply(ctx, o.admin, o.path("services/"), "v1", "Service", service)
	}
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: managed(name), AddressType: discoveryv1.AddressTypeIPv6, Endpoints: []discoveryv1.Endpoint{{Addresses: []string{ip.Unmap().String()}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}}},
		Ports: []discoveryv1.EndpointPort{{Name: new("https-dns"), Port: new(int32(securePort))}, {Name: new("https-webhook"), Port: &o.flags.WebhookPort}},
	}
	if slice.Labels[discoveryv1.LabelServiceName] = name; ip.Unmap().Is4() {
		slice.AddressType = discoveryv1.AddressTypeIPv4
	}
	service.Spec.IPFamilies = []corev1.IPFamily{corev1.IPFamily(slice.AddressType)}
	if err := o.apply(ctx, o.admin, o.path("services/"), "v1", "Service", service); err != nil {
		return err
	}
	return o.apply(ctx, o.admin, "/apis/discovery.k8s.io/v1/namespaces/"+o.Namespace+"/endpointslices/", discoveryv1.SchemeGroupVersion.String(), "EndpointSlice", slice)
}

// awaitRoot shows that pilotd reaches the cluster, and may write there.
func (o onboarding) awaitRoot(ctx context.Context) error {
	for deadline := time.Now().Add(o.flags.Wait); o.flags.Wait > 0 && ctx.Err() == nil; time.Sleep(pollInterval) {
		there, err := get[corev1.ConfigMap](ctx, o.admin, o.path("configmaps/")+ca.RootConfigMap)
		here, primaryErr := get[corev1.ConfigMap](ctx, o.primary, o.path("configmaps/")+ca.RootConfigMap)
		if err = cmp.Or(err, primaryErr); err == nil && !ca.RootsIn(here).Excludes(ca.RootsIn(there)) {
			o.say("the cluster has the mesh's root")
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the mesh's root has not reached the cluster within %s, and pilotd status says why; then run this again: %w", o.flags.Wait, cmp.Or(err, errors.New("it has another")))
		}
	}
	return ctx.Err()
}

func (o onboarding) apply(ctx context.Context, to api, collection, apiVersion, kind string, object interface {
	metav1.Object
	runtime.Object
},
) error {
	object.GetObjectKind().SetGroupVersionKind(schema.FromAPIVersionAndKind(apiVersion, kind))
	body, err := json.Marshal(object)
	if err == nil {
		err = to.Patch(types.ApplyPatchType).AbsPath(collection+object.GetName()).Param("fieldManager", "pilotd-onboard").Param("force", "true").Body(body).Do(ctx).Error()
	}
	if err != nil {
		return fmt.Errorf("apply %s %s: %w", kind, object.GetName(), err)
	}
	o.say("applied %s %s", kind, object.GetName())
	return nil
}
