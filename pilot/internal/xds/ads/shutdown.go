package ads

import (
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
)

const (
	// longestShedPause spares a server with few clients the whole of its drain time.
	longestShedPause = 50 * time.Millisecond
	// ageGrace lets a certificate request finish on a connection that has reached its age.
	ageGrace = 10 * time.Second
)

var errShuttingDown = status.Error(codes.Unavailable, "pilotd is shutting down")

// Keepalive returns the option that finds dead peers, and closes each connection
// at maxAge unless that is zero. gRPC varies the age by a tenth either way.
func Keepalive(maxAge time.Duration) grpc.ServerOption {
	return grpc.KeepaliveParams(keepalive.ServerParameters{
		Time: 30 * time.Second, Timeout: 10 * time.Second, MaxConnectionAge: maxAge, MaxConnectionAgeGrace: min(maxAge, ageGrace),
	})
}

// Close refuses new streams, and ends the open ones with UNAVAILABLE, on which clients keep what
// they have. It spreads them over drain at most, so that the other replicas meet no rush.
func (s *Server) Close(drain time.Duration) {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	streams, began := s.openStreams(), time.Now()
	for i, stream := range streams {
		pause := min(drain/time.Duration(len(streams)), longestShedPause)
		time.Sleep(time.Until(began.Add(time.Duration(i) * pause)))
		stream.end(errShuttingDown)
	}
}
