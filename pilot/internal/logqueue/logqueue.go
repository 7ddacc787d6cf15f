// Package logqueue stands between a log and its output, so that an output
// which is slow or blocked, such as a full pipe, holds up nothing else.
package logqueue

import (
	"io"
	"sync"
	"time"
)

// maxQueuedBytes is how much may wait for the output. Later lines are dropped.
const maxQueuedBytes = 4 << 20

// Queue is an io.Writer for whole lines, which never blocks.
type Queue struct {
	out io.Writer
	// onLoss may write to the queue.
	onLoss func(lines int)

	mu      sync.Mutex
	queued  []byte
	dropped int
	// idle is closed when the goroutine that writes has nothing left. It is nil while there is none.
	idle chan struct{}
}

// New returns a queue that tells onLoss how many lines it has dropped, once out takes more.
func New(out io.Writer, onLoss func(lines int)) *Queue { return &Queue{out: out, onLoss: onLoss} }

func (q *Queue) Write(line []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.queued)+len(line) > maxQueuedBytes {
		q.dropped++
	} else {
		q.queued = append(q.queued, line...)
	}
	if q.idle == nil {
		q.idle = make(chan struct{})
		go q.drain()
	}
	return len(line), nil
}

func (q *Queue) drain() {
	for {
		q.mu.Lock()
		lines, dropped := q.queued, q.dropped
		q.queued, q.dropped = nil, 0
		if len(lines) == 0 && dropped == 0 {
			close(q.idle)
			q.idle = nil
			q.mu.Unlock()
			return
		}
		q.mu.Unlock()
		if dropped > 0 {
			q.onLoss(dropped)
		}
		_, _ = q.out.Write(lines) // A log has nowhere to report its own failure.
	}
}

// Flush waits for the queued lines to be written, but no longer than patience.
func (q *Queue) Flush(patience time.Duration) {
	q.mu.Lock()
	idle := q.idle
	q.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(patience):
		}
	}
}
