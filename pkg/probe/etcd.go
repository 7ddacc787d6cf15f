package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
)

// The faults that [Etcd] tells apart. Test for them with [errors.Is].
var (
	// ErrEtcdUnreachable means that no member could be connected to.
	ErrEtcdUnreachable = errors.New("etcd is unreachable")
	// ErrEtcdNoQuorum means that the members reached cannot get a majority to agree.
	ErrEtcdNoQuorum = errors.New("etcd has no quorum")
	// ErrEtcdNoSpace means that the alarm NOSPACE is raised, so that writes fail.
	ErrEtcdNoSpace = errors.New("etcd has the alarm NOSPACE")
	// ErrEtcdCorrupt means that the alarm CORRUPT is raised: members disagree on the data.
	ErrEtcdCorrupt = errors.New("etcd has the alarm CORRUPT")
)

// Etcd passes if any of the client's endpoints is part of a quorum, and the
// cluster has no alarm. It needs no permission on any key. Each run connects
// to every endpoint and sends it one request, so wrap it in [Shared] before
// serving it. Give it a deadline: only that reveals a member that hangs.
func Etcd(client *clientv3.Client) Check {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
		defer cancel()
		endpoints := client.Endpoints()
		answers := make(chan memberAnswer, len(endpoints))
		for _, endpoint := range endpoints {
			go func() { answers <- askMember(ctx, client, endpoint) }()
		}
		var failures []memberAnswer
		for range endpoints {
			answer := <-answers
			if answer.fault == nil {
				return alarmError(answer.alarms)
			}
			failures = append(failures, answer)
		}
		return clusterError(failures)
	}
}

// errEtcdRefused is the fault of a member that works but rejects the caller.
var errEtcdRefused = errors.New("etcd refused the request")

// memberAnswer holds the cluster's alarms, or else a fault and its detail.
type memberAnswer struct {
	alarms []*etcdserverpb.AlarmMember
	fault  error
	detail string
}

// askMember lists the alarms. That request passes through the raft log, so an
// answer also proves a quorum, which a member's own view of its leader does not.
func askMember(ctx context.Context, client *clientv3.Client, endpoint string) memberAnswer {
	failure := func(fault error, detail string) memberAnswer {
		return memberAnswer{fault: fault, detail: endpoint + ": " + detail}
	}
	// The client's own connection would pick any member, and wait rather than say why it cannot.
	conn, err := client.Dial(endpoint)
	if err != nil {
		return failure(ErrEtcdUnreachable, err.Error())
	}
	defer conn.Close()
	response, err := etcdserverpb.NewMaintenanceClient(conn).Alarm(ctx, &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_GET})
	if err == nil {
		return memberAnswer{alarms: response.GetAlarms()}
	}

	code, detail := status.Code(err), status.Convert(err).Message()
	var etcdErr rpctypes.EtcdError
	if errors.As(rpctypes.Error(err), &etcdErr) || errors.As(err, &etcdErr) {
		code = etcdErr.Code()
	}
	timedOut := ctx.Err() != nil || code == codes.DeadlineExceeded
	connected := conn.GetState() == connectivity.Ready
	switch {
	case !connected && timedOut:
		return failure(ErrEtcdUnreachable, "no answer in time")
	case !connected:
		return failure(ErrEtcdUnreachable, detail)
	case timedOut:
		return failure(ErrEtcdNoQuorum, "connected, but no majority agreed in time")
	case code == codes.Unavailable:
		return failure(ErrEtcdNoQuorum, detail)
	default:
		return failure(errEtcdRefused, detail)
	}
}

// clusterError names the fault of the member that got furthest, and what each member said.
func clusterError(failures []memberAnswer) error {
	byProgress := []error{ErrEtcdUnreachable, ErrEtcdNoQuorum, errEtcdRefused}
	furthest := 0
	var details []string
	for _, failure := range failures {
		furthest = max(furthest, slices.Index(byProgress, failure.fault))
		details = append(details, failure.detail)
	}
	slices.Sort(details)
	return fmt.Errorf("%w: %s", byProgress[furthest], strings.Join(details, "; "))
}

func alarmError(alarms []*etcdserverpb.AlarmMember) error {
	var errs []error
	for _, alarm := range alarms {
		var fault error
		switch alarm.GetAlarm() {
		case etcdserverpb.AlarmType_NOSPACE:
			fault = ErrEtcdNoSpace
		case etcdserverpb.AlarmType_CORRUPT:
			fault = ErrEtcdCorrupt
		default:
			fault = fmt.Errorf("etcd has the alarm %s", alarm.GetAlarm())
		}
		errs = append(errs, fmt.Errorf("%w on member %x", fault, alarm.GetMemberID()))
	}
	return errors.Join(errs...)
}
