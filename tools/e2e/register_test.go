package e2e

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/naming/endpoints"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/pilotd/pilotd/pkg/register"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// registrantClient waits an hour between attempts to connect, as a default
// client waits minutes once an outage has been long.
func registrantClient(t *testing.T, etcd *lab.EtcdCluster) *clientv3.Client {
	t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: etcd.URLs(), Logger: zap.NewNop(), DialOptions: []grpc.DialOption{
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: time.Hour, Multiplier: 1, MaxDelay: time.Hour}, MinConnectTimeout: 20 * time.Second,
		}),
	}})
	lab.Must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

// startRegistration registers an endpoint of echo.shop.
func startRegistration(t *testing.T, client *clientv3.Client, config register.Config) *register.Registration {
	t.Helper()
	config.Namespace, config.Service, config.Port = "shop", "echo", lab.Port
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	registration, err := register.Start(client, config)
	lab.Must(t, err)
	t.Cleanup(func() { registration.Close() })
	return registration
}

func registeredKeys(t *testing.T, etcd *lab.EtcdCluster, prefix string) []*mvccpb.KeyValue {
	t.Helper()
	response, err := etcd.Client.Get(t.Context(), prefix, clientv3.WithPrefix())
	lab.Must(t, err)
	return response.Kvs
}

// awaitRegistered waits for a key whose value holds text.
func awaitRegistered(t *testing.T, etcd *lab.EtcdCluster, prefix, text string) (found *mvccpb.KeyValue) {
	t.Helper()
	lab.Eventually(t, func() error {
		for _, found = range registeredKeys(t, etcd, prefix) {
			if strings.Contains(string(found.Value), text) {
				return nil
			}
		}
		return fmt.Errorf("no value under %s holds %q", prefix, text)
	})
	return found
}

func awaitRegistrationErr(t *testing.T, registration *register.Registration, text string) {
	t.Helper()
	lab.Eventually(t, func() error {
		if err := registration.Err(); !strings.Contains(fmt.Sprint(err), text) {
			return errors.Join(fmt.Errorf("want the state %q", text), err)
		}
		return nil
	})
}

func TestRegisterWritesWhatEtcdNamingWrites(t *testing.T) {
	t.Parallel()
	etcd := lab.StartEtcdCluster(t, lab.EtcdOptions{Members: 1})
	naming, err := endpoints.NewManager(etcd.Client, "/naming")
	lab.Must(t, err)
	for _, tc := range []struct {
		config   register.Config
		metadata any
	}{
		{config: register.Config{ID: "bare", Address: "[fd00::1]:80"}},
		{
			register.Config{ID: "full", Address: "198.18.0.1:80", Labels: map[string]string{"v": "<1>"}, Locality: "eu/1", Weight: 3, Network: "n", ServiceAccount: "sa"},
			map[string]any{"labels": map[string]string{"v": "<1>"}, "locality": "eu/1", "weight": 3, "network": "n", "serviceAccount": "sa"},
		},
	} {
		lab.Must(t, startRegistration(t, etcd.Client, tc.config).Wait(t.Context()))
		lab.Must(t, naming.AddEndpoint(t.Context(), "/naming/x", endpoints.Endpoint{Addr: tc.config.Address, Metadata: tc.metadata}))
		got, want := awaitRegistered(t, etcd, "/pilotd/v1/endpoints/shop/echo/7070/"+tc.config.ID, ""), awaitRegistered(t, etcd, "/naming/x", "")
		if !slices.Equal(got.Value, want.Value) || got.Lease == 0 {
			t.Errorf("got %s under lease %d, want %s under a lease", got.Value, got.Lease, want.Value)
		}
	}
}

func TestRegisterRepairsEveryLoss(t *testing.T) {
	t.Parallel()
	etcd := lab.StartEtcdCluster(t, lab.EtcdOptions{Members: 1})
	const address = "198.18.0.1:80"
	beforeTheKey := etcd.Snapshot()

	etcd.Links().Cut()
	registration := startRegistration(t, registrantClient(t, etcd), register.Config{Address: address, TTL: 3 * time.Second})
	key := registration.Key()
	awaitRegistrationErr(t, registration, "unreachable")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := registration.Wait(ended); !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "etcd") {
		t.Errorf("Wait with etcd down: %v", err)
	}
	etcd.Links().Restore()
	lab.Must(t, registration.Wait(t.Context()))

	etcd.Do(clientv3.OpDelete(key))
	awaitRegistered(t, etcd, key, address)
	etcd.Do(clientv3.OpPut(key, "overwritten"))
	kv := awaitRegistered(t, etcd, key, address)

	underTheOldLease := etcd.Snapshot()
	_, err := etcd.Client.Revoke(t.Context(), clientv3.LeaseID(kv.Lease))
	lab.Must(t, err)
	awaitRegistered(t, etcd, key, address)

	etcd.Restore(beforeTheKey)
	awaitRegistered(t, etcd, key, address)

	// The key is back under a lease that the registration has given up. Keeping
	// that lease alive shows that the registration does not wait for it to end.
	etcd.Restore(underTheOldLease)
	lab.Eventually(t, func() error {
		_, err := etcd.Client.KeepAliveOnce(t.Context(), clientv3.LeaseID(kv.Lease))
		if awaitRegistered(t, etcd, key, address).Lease == kv.Lease {
			return errors.Join(errors.New("the key is under the old lease"), err)
		}
		return nil
	})

	lab.Must(t, registration.Close())
	if left := registeredKeys(t, etcd, key); len(left) > 0 || registration.Wait(t.Context()) == nil {
		t.Errorf("after Close: keys %v, state %v", left, registration.Err())
	}
}

func TestRegisterSparesAReplacement(t *testing.T) {
	t.Parallel()
	etcd := lab.StartEtcdCluster(t, lab.EtcdOptions{Members: 1})
	start := func(id, version string) *register.Registration {
		registration := startRegistration(t, etcd.Client, register.Config{
			ID: id, Address: "198.18.0.1:80", Labels: map[string]string{"version": version}, TTL: 6 * time.Second,
		})
		lab.Must(t, registration.Wait(t.Context()))
		return registration
	}
	closeSparing := func(leaving, staying *register.Registration, version string) {
		t.Helper()
		before := awaitRegistered(t, etcd, staying.Key(), version)
		lab.Must(t, leaving.Close())
		if after := registeredKeys(t, etcd, staying.Key()); len(after) != 1 || after[0].ModRevision != before.ModRevision {
			t.Errorf("the other's key went from %v to %v", before, after)
		}
	}
	v1, v2 := start("", "v1"), start("", "v2")
	closeSparing(v1, v2, "v2")
	closeSparing(start("", "v3"), v2, "v2")

	v1, v2 = start("shared", "v1"), start("shared", "v2")
	awaitRegistrationErr(t, v1, "same id")
	closeSparing(v1, v2, "v2")
	lab.Must(t, start("shared", "v3").Close())
	awaitRegistered(t, etcd, v2.Key(), "v2")
}

func TestRegisterClosesWithoutEtcd(t *testing.T) {
	t.Parallel()
	etcd := lab.StartEtcdCluster(t, lab.EtcdOptions{Members: 1})
	client := registrantClient(t, etcd)
	config := register.Config{Address: "198.18.0.1:80"}
	cutOff, orphan := startRegistration(t, client, config), startRegistration(t, client, config)
	lab.Must(t, errors.Join(cutOff.Wait(t.Context()), orphan.Wait(t.Context())))
	etcd.Links().Hang()
	if err := cutOff.Close(); err == nil || !strings.Contains(err.Error(), "expires with its lease") {
		t.Errorf("Close over a hung link: %v", err)
	}
	client.Close()
	awaitRegistrationErr(t, orphan, "client is closed")
}

func TestRegisterOutlastsAHungMember(t *testing.T) {
	t.Parallel()
	etcd := lab.StartEtcdCluster(t, lab.EtcdOptions{})
	const ttlSeconds = 6
	registration := startRegistration(t, registrantClient(t, etcd), register.Config{Address: "198.18.0.1:80", TTL: ttlSeconds * time.Second})
	before := awaitRegistered(t, etcd, registration.Key(), "")
	etcd.Members[0].Link.Hang()

	// A lease that nobody renews shows when a whole TTL has passed.
	lease, err := etcd.Client.Grant(t.Context(), ttlSeconds)
	lab.Must(t, err)
	etcd.Do(clientv3.OpPut("/unrenewed", "", clientv3.WithLease(lease.ID)))
	lab.Eventually(t, func() error {
		if len(registeredKeys(t, etcd, "/unrenewed")) > 0 {
			return errors.New("the lease has not expired")
		}
		return nil
	})
	if after := awaitRegistered(t, etcd, registration.Key(), ""); after.ModRevision != before.ModRevision {
		t.Errorf("the key went from %v to %v", before, after)
	}
	lab.Must(t, registration.Close())
}
