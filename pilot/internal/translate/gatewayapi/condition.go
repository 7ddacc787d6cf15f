package gatewayapi

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The types of condition that most kinds have.
const (
	accepted     = "Accepted"
	resolvedRefs = "ResolvedRefs"
	// Programmed is set by whoever knows whether the gateway runs.
	Programmed = "Programmed"
)

// Fault is why a condition does not hold. The zero value means that it does.
type Fault struct {
	Reason, Message string
}

// FaultOf takes one of the API's reasons.
func FaultOf[R ~string](reason R, format string, args ...any) Fault {
	return Fault{string(reason), fmt.Sprintf(format, args...)}
}

func (f Fault) exists() bool { return f.Reason != "" }

// Condition lacks its generation and its time. One that holds has its type for a reason.
func (f Fault) Condition(typ string) metav1.Condition {
	if !f.exists() {
		return metav1.Condition{Type: typ, Status: metav1.ConditionTrue, Reason: typ}
	}
	return metav1.Condition{Type: typ, Status: metav1.ConditionFalse, Reason: f.Reason, Message: f.Message}
}

// warning is a condition that holds when something is amiss.
func (f Fault) warning(typ string) metav1.Condition {
	return metav1.Condition{Type: typ, Status: metav1.ConditionTrue, Reason: f.Reason, Message: f.Message}
}
