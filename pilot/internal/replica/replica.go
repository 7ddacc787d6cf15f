// Package replica lets one pilotd read the pages of the others, over their secure ports.
package replica

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/security/authn"
)

const (
	serviceName, methodName = "pilotd.v1.Replica", "GetPage"
	// patience is how long a replica that does not answer holds up a page.
	patience = 3 * time.Second
)

// Peer is where another replica may be.
type Peer struct {
	// Name may be empty.
	Name, Address string
	// Err is why there is no address to ask.
	Err error
}

// Set is this replica and the others.
type Set struct {
	// Name is this replica's, and Namespace holds the accounts that may ask it.
	Name, Namespace string
	// Peers may list this replica too, and another more than once.
	Peers func(context.Context) []Peer
	// TLS returns how to call them.
	TLS func() (*tls.Config, error)
	// Page returns one of this replica's own, as JSON.
	Page func(*url.URL) ([]byte, error)
}

// ErrNotFound is that of a replica which answers, and has no such page.
var ErrNotFound = errors.New("it has no such page")

// Instance tells this process from any other, whatever their names.
var Instance = rand.Text()

type question struct{ Asker, Page string }

// Answer is one replica's page, or why there is none.
type Answer struct {
	Name, Instance string
	Address        string `json:"-"`
	Page           json.RawMessage
	Err            error `json:"-"`
}

// Register adds the service to a server that authenticates its callers.
func (s *Set) Register(server grpc.ServiceRegistrar) {
	server.RegisterService(&grpc.ServiceDesc{ServiceName: serviceName, Streams: []grpc.StreamDesc{{
		// grpc-go runs the stream interceptor, which authenticates, only for a method that streams.
		StreamName: methodName, ServerStreams: true, Handler: func(_ any, stream grpc.ServerStream) error { return s.answer(stream) },
	}}}, nil)
}

func (s *Set) answer(stream grpc.ServerStream) error {
	if caller, known := authn.CallerOf(stream.Context()); !known || caller.Namespace != s.Namespace {
		return status.Errorf(codes.PermissionDenied, "debug pages are served only to service accounts of namespace %s", s.Namespace)
	}
	var (
		request wrapperspb.BytesValue
		q       question
	)
	if err := stream.RecvMsg(&request); err != nil {
		return err
	}
	err := json.Unmarshal(request.GetValue(), &q)
	page, badURL := url.Parse(q.Page)
	if err := errors.Join(err, badURL); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	answer := Answer{Name: s.Name, Instance: Instance}
	if q.Asker != Instance {
		if answer.Page, err = s.Page(page); err != nil {
			return status.Error(codes.NotFound, err.Error())
		}
	}
	encoded, err := json.Marshal(answer)
	if err != nil {
		return err
	}
	return stream.SendMsg(wrapperspb.Bytes(encoded))
}

// AskOthers returns an answer for each other replica.
func (s *Set) AskOthers(ctx context.Context, page *url.URL) []Answer {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	peers := s.Peers(ctx)
	answers, config := make([]Answer, len(peers)), sync.OnceValues(s.TLS)
	var asking sync.WaitGroup
	for i, peer := range peers {
		asking.Go(func() {
			answer, err := Answer{Name: peer.Name}, peer.Err
			if err == nil {
				err = ask(ctx, peer.Address, config, page, &answer)
			}
			answer.Address, answer.Err = peer.Address, err
			answers[i] = answer
		})
	}
	asking.Wait()
	seen := map[string]bool{Instance: true}
	return slices.DeleteFunc(answers, func(a Answer) bool {
		repeated := seen[a.Instance]
		seen[a.Instance] = a.Err == nil
		return repeated
	})
}

func ask(ctx context.Context, address string, config func() (*tls.Config, error), page *url.URL, answer *Answer) error {
	settings, err := config()
	if err != nil {
		return err
	}
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(credentials.NewTLS(settings)), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	defer conn.Close()
	request, err := json.Marshal(question{Instance, page.String()})
	if err != nil {
		return err
	}
	var response wrapperspb.BytesValue
	err = conn.Invoke(ctx, "/"+serviceName+"/"+methodName, wrapperspb.Bytes(request), &response, grpc.MaxCallRecvMsgSize(math.MaxInt32))
	if status.Code(err) == codes.NotFound {
		return ErrNotFound
	} else if err != nil {
		return fmt.Errorf("it does not answer: %s", status.Convert(err).Message())
	}
	return json.Unmarshal(response.GetValue(), answer)
}
