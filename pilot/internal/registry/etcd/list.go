package etcd

import (
	"context"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// etcd limits a page only by its keys, and one key may have megabytes. So
// pages start small, grow while they are light, and shrink when one is too heavy to take.
const (
	firstPageSize = 16
	maxPageSize   = 1000
	lightPage     = 2 << 20
	heaviestPage  = 16 << 20
)

// list reads every source at one revision, and changes the catalog only once it has them all.
func (s *session) list(ctx context.Context, start int64) error {
	listing := map[entry]record{}
	for _, source := range s.catalog.sources {
		if err := s.listSource(ctx, source, listing); err != nil {
			return fmt.Errorf("listing %s: %w", printable(source.prefix), plain(err))
		}
	}
	if s.listed < start {
		return wentBack(start, s.listed)
	}
	missing, err := s.fateOfMissing(ctx, listing)
	if err != nil {
		return err
	}
	s.catalog.replace(listing, missing, time.Now())
	s.catalog.revision = s.listed
	return nil
}

func (s *session) listSource(ctx context.Context, source source, listing map[entry]record) error {
	request := &pb.RangeRequest{Key: []byte(source.prefix), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(source.prefix)), Limit: firstPageSize}
	for {
		weight := grpc.MaxCallRecvMsgSize(heaviestPage)
		if request.Limit == 1 {
			weight = anySize
		}
		request.Revision = s.listed
		page, err := s.kv.Range(ctx, request, weight)
		if status.Code(err) == codes.ResourceExhausted && request.Limit > 1 {
			request.Limit = max(1, request.Limit/16)
			continue
		} else if err != nil {
			return err
		}
		if s.listed == 0 {
			s.listed = page.GetHeader().GetRevision()
		}
		kvs, size := page.GetKvs(), 0
		for _, kv := range kvs {
			e := newEntry(source, kv.GetKey())
			listing[e] = newRecord(e, kv, s.catalog.options.Domain)
			size += len(kv.GetKey()) + len(kv.GetValue())
		}
		if !page.GetMore() || len(kvs) == 0 {
			return nil
		}
		request.Key = append(kvs[len(kvs)-1].GetKey(), 0)
		if size < lightPage {
			request.Limit = min(4*request.Limit, maxPageSize)
		}
	}
}
