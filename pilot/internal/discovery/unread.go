package discovery

import "github.com/pilotd/pilotd/pilot/internal/model"

// ExpectSource notes a source that serving may start without. Until its first complete
// update, any name may be its own. It must be called before that update can come.
func (e *Engine) ExpectSource(key model.ShardKey) {
	e.mu.Lock()
	defer e.mu.Unlock()
	insert(&e.unread, key)
}

func (e *Engine) markRead(key model.ShardKey) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.unread, key)
}
