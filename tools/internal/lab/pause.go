package lab

import "syscall"

// pause freezes the process, as a long GC or a stalled machine would, until resume is called.
func (p *process) pause() (resume func()) {
	// Signals fail only once the process is gone.
	_ = p.cmd.Process.Signal(syscall.SIGSTOP)
	return func() { _ = p.cmd.Process.Signal(syscall.SIGCONT) }
}

// Pause freezes pilotd until resume is called.
func (p *Pilot) Pause() (resume func()) { return p.proc.pause() }

// Pause freezes the API server until resume is called.
func (a *APIServer) Pause() (resume func()) { return a.proc.pause() }

// Pause freezes the member until resume is called.
func (m *EtcdMember) Pause() (resume func()) { return m.proc.pause() }
