package testapp

import (
	"bufio"
	"net"
)

func (a *app) serveTCP(listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go a.answerLines(conn)
	}
}

func (a *app) answerLines(conn net.Conn) {
	defer conn.Close()
	reply := a.newReply("TCP", conn.LocalAddr(), conn.RemoteAddr().String())
	var err error
	if reply.Port == ServerFirstPort {
		_, err = conn.Write(a.record(reply))
	}
	for lines := bufio.NewScanner(conn); err == nil && lines.Scan(); {
		reply.Body = lines.Text()
		_, err = conn.Write(a.record(reply))
	}
}
