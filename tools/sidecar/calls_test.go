//go:build interop

package sidecar

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/pilotd/pilotd/tools/internal/testapp"
)

// callLimit ends a call that hangs.
const callLimit = 20 * time.Second

// call makes a request from inside a pod, as its application's user, each time that it is called.
// Unless it says otherwise, it makes a new connection.
type call func() outcome

// outcome is how a call ended.
type outcome struct {
	// Reply is what the application saw. It is zero if something else answered.
	testapp.Reply
	// Err is set if there was no answer, or a gRPC status other than OK.
	Err error
	// Status, ResponseHeader and Text are those of an HTTP response.
	Status         int
	ResponseHeader http.Header
	Text           string
}

func (o outcome) String() string {
	switch {
	case o.Err != nil:
		return o.Err.Error()
	case o.Status != 0:
		return fmt.Sprintf("status %d, %v, %s", o.Status, o.ResponseHeader, strings.TrimSpace(o.Text))
	}
	return fmt.Sprintf("%+v", o.Reply)
}

// client returns an HTTP/1.1 client inside the pod that keeps its connections, follows no redirect and trusts any certificate.
func (p *pod) client() *http.Client {
	return &http.Client{
		Transport:     &http.Transport{DialContext: p.Dial, DisableCompression: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       callLimit,
	}
}

// h2cClient is client for HTTP/2 without TLS.
func (p *pod) h2cClient() *http.Client {
	client, protocols := p.client(), &http.Protocols{}
	protocols.SetUnencryptedHTTP2(true)
	client.Transport.(*http.Transport).Protocols = protocols
	return client
}

// get fetches an http or https URL with HTTP/1.1. Headers are pairs of a name and a value, and may hold Host.
func (p *pod) get(url string, headers ...string) call {
	return p.send(http.MethodGet, url, "", headers...)
}

// send is get with any method and a body.
func (p *pod) send(method, url, body string, headers ...string) call {
	return onNewConnection(p.client, method, url, body, headers)
}

// getH2C is get with HTTP/2.
func (p *pod) getH2C(url string) call {
	return onNewConnection(p.h2cClient, http.MethodGet, url, "", nil)
}

func onNewConnection(newClient func() *http.Client, method, url, body string, headers []string) call {
	return func() outcome {
		client := newClient()
		defer client.CloseIdleConnections()
		return sendWith(client, method, url, body, headers...)()
	}
}

// sendWith is send on a client's connections.
func sendWith(client *http.Client, method, url, body string, headers ...string) call {
	return func() outcome {
		request, err := http.NewRequest(method, url, strings.NewReader(body))
		if err != nil {
			return outcome{Err: err}
		}
		for i := 0; i < len(headers); i += 2 {
			request.Header.Add(headers[i], headers[i+1])
		}
		request.Host = request.Header.Get("Host")
		response, err := client.Do(request)
		if err != nil {
			return outcome{Err: err}
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		o := outcome{Err: err, Status: response.StatusCode, ResponseHeader: response.Header, Text: string(text)}
		_ = json.Unmarshal(text, &o.Reply) // not every answer is the application's
		return o
	}
}

// channel returns a plain gRPC channel from inside the pod to HOST:PORT.
func (p *pod) channel(addr string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) { return p.Dial(ctx, "tcp", addr) }))
}

// grpc calls HOST:PORT, with pairs of a header's name and value.
func (p *pod) grpc(addr string, headers ...string) call {
	return func() outcome {
		conn, err := p.channel(addr)
		if err != nil {
			return outcome{Err: err}
		}
		defer conn.Close()
		return grpcOn(conn, headers...)()
	}
}

// grpcOn is grpc on a channel that stays.
func grpcOn(conn *grpc.ClientConn, headers ...string) call {
	return func() outcome {
		ctx, cancel := context.WithTimeout(context.Background(), callLimit)
		defer cancel()
		reply, err := testapp.Call(metadata.AppendToOutgoingContext(ctx, headers...), conn)
		return outcome{Reply: reply, Err: err}
	}
}

// webSocket sends one message to a ws URL.
func (p *pod) webSocket(url string) call {
	return func() (o outcome) {
		conn, response, err := (&websocket.Dialer{NetDialContext: p.Dial, HandshakeTimeout: callLimit}).Dial(url, nil)
		if err != nil {
			return outcome{Err: err}
		}
		defer response.Body.Close()
		defer conn.Close()
		o.Err = conn.SetReadDeadline(time.Now().Add(callLimit))
		if o.Err == nil {
			o.Err = conn.WriteMessage(websocket.TextMessage, []byte("hello"))
		}
		if o.Err == nil {
			o.Err = conn.ReadJSON(&o.Reply)
		}
		return o
	}
}

// tcp sends one line to HOST:PORT.
func (p *pod) tcp(addr string) call { return p.talk(addr, "hello, this is no HTTP request at all\n") }

// greeting only listens, for a server that speaks first.
func (p *pod) greeting(addr string) call { return p.talk(addr, "") }

func (p *pod) talk(addr, line string) call {
	return func() outcome {
		ctx, cancel := context.WithTimeout(context.Background(), callLimit)
		defer cancel()
		conn, err := p.Dial(ctx, "tcp", addr)
		if err != nil {
			return outcome{Err: err}
		}
		defer conn.Close()
		return talkOn(conn, line)()
	}
}

// talkOn sends a line, with its end, on a connection that stays, and reads one.
func talkOn(conn net.Conn, line string) call {
	reader := bufio.NewReader(conn)
	return func() (o outcome) {
		o.Err = conn.SetDeadline(time.Now().Add(callLimit))
		if o.Err == nil {
			_, o.Err = io.WriteString(conn, line)
		}
		if o.Err == nil {
			o.Text, o.Err = reader.ReadString('\n')
		}
		if o.Err == nil && json.Unmarshal([]byte(o.Text), &o.Reply) != nil {
			o.Err = fmt.Errorf("the answer %q is not the application's", o.Text)
		}
		return o
	}
}
