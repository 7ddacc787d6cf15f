package ir

import (
	"reflect"
	"testing"
	"time"
)

func TestADelegateInheritsEveryActionButAnAnswer(t *testing.T) {
	parent := HTTPAction{
		Timeout: Some(time.Second), Retry: Some(Retry{}), Fault: Some(Fault{}), Rewrite: Some(Rewrite{}), Headers: Some(HeaderEdits{}), CORS: Some(CORS{}),
	}
	for field, value := range reflect.ValueOf(HTTPAction{}.Under(parent)).Fields() {
		if answers := field.Name == "Redirect" || field.Name == "DirectResponse"; value.IsZero() != answers {
			t.Errorf("%s is not inherited, or this test does not set it", field.Name)
		}
	}
	if own := (HTTPAction{Timeout: Some(time.Duration(0))}).Under(parent); own.Timeout.Get() != 0 {
		t.Errorf("a delegate's own timeout of zero became %s", own.Timeout.Get())
	}
}
