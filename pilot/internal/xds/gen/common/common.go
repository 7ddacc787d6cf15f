// Package common builds the parts of resources that gRPC and Envoy read alike.
package common

import (
	"math"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
)

// Typed packs an extension's config. Marshalling fails only on invalid UTF-8,
// which no text that came through protobuf or JSON holds.
func Typed(message proto.Message) *anypb.Any {
	packed := &anypb.Any{}
	if err := anypb.MarshalFrom(packed, message, proto.MarshalOptions{Deterministic: true}); err != nil {
		panic(err)
	}
	return packed
}

// ADSSource is the stream that a resource itself came on.
func ADSSource() *corev3.ConfigSource {
	return &corev3.ConfigSource{
		ConfigSourceSpecifier: &corev3.ConfigSource_Ads{Ads: &corev3.AggregatedConfigSource{}},
		ResourceApiVersion:    corev3.ApiVersion_V3,
	}
}

// Duration returns nil for one that is unset.
func Duration(d ir.Optional[time.Duration]) *durationpb.Duration {
	if !d.IsSet() {
		return nil
	}
	return Capped(d.Get())
}

// longestDuration is as good as for ever. Envoy rejects Go's longest, which is how some write that.
const longestDuration = 10 * 365 * 24 * time.Hour

// Capped brings a duration that a user has written into the range that every client accepts.
func Capped(d time.Duration) *durationpb.Duration {
	return durationpb.New(min(max(d, 0), longestDuration))
}

// Positive takes zero to mean unset.
func Positive(value uint32) *wrapperspb.UInt32Value {
	if value == 0 {
		return nil
	}
	return wrapperspb.UInt32(value)
}

// Fraction writes a percentage to four decimal places.
func Fraction(percent float64) *typev3.FractionalPercent {
	return &typev3.FractionalPercent{Numerator: uint32(math.Round(percent * 10_000)), Denominator: typev3.FractionalPercent_MILLION}
}
