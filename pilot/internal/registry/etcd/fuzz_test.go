package etcd

import (
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

func FuzzParseValue(f *testing.F) {
	f.Add("10.0.0.1:80")
	f.Add(`{"Op":0,"Addr":"[::1]:80","Metadata":{"weight":3,"labels":{"a":"b"},"locality":"r/z"}}`)
	f.Fuzz(func(t *testing.T, value string) {
		e, _, err := parseValue([]byte(value))
		if err == nil && (!model.Dialable(e.IP) || e.Port == 0 || e.Workload == nil) {
			t.Errorf("%q gives the unusable endpoint %+v", value, e)
		}
	})
}
