package sidecar

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/pilotd/pilotd/pilot/internal/cel"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// Istio's default formats. Tools that read its logs know the fields by their place or their name.
const defaultLogText = `[%START_TIME%] "%REQ(:METHOD)% %REQ(X-ENVOY-ORIGINAL-PATH?:PATH)% %PROTOCOL%" %RESPONSE_CODE% %RESPONSE_FLAGS% ` +
	`%RESPONSE_CODE_DETAILS% %CONNECTION_TERMINATION_DETAILS% "%UPSTREAM_TRANSPORT_FAILURE_REASON%" %BYTES_RECEIVED% %BYTES_SENT% %DURATION% ` +
	`%RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)% "%REQ(X-FORWARDED-FOR)%" "%REQ(USER-AGENT)%" "%REQ(X-REQUEST-ID)%" "%REQ(:AUTHORITY)%" "%UPSTREAM_HOST%" ` +
	`%UPSTREAM_CLUSTER_RAW% %UPSTREAM_LOCAL_ADDRESS% %DOWNSTREAM_LOCAL_ADDRESS% %DOWNSTREAM_REMOTE_ADDRESS% %REQUESTED_SERVER_NAME% %ROUTE_NAME%`

func defaultLogFields() *structpb.Struct {
	formats := map[string]string{
		"authority": "%REQ(:AUTHORITY)%", "method": "%REQ(:METHOD)%", "path": "%REQ(X-ENVOY-ORIGINAL-PATH?:PATH)%",
		"request_id": "%REQ(X-REQUEST-ID)%", "user_agent": "%REQ(USER-AGENT)%", "x_forwarded_for": "%REQ(X-FORWARDED-FOR)%",
		"upstream_cluster": "%UPSTREAM_CLUSTER_RAW%", "upstream_service_time": "%RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)%",
	}
	for name := range strings.FieldsSeq(`bytes_received bytes_sent connection_termination_details downstream_local_address downstream_remote_address
		duration protocol requested_server_name response_code response_code_details response_flags route_name start_time upstream_host
		upstream_local_address upstream_transport_failure_reason`) {
		formats[name] = "%" + strings.ToUpper(name) + "%"
	}
	fields := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for name, format := range formats {
		fields.Fields[name] = structpb.NewStringValue(format)
	}
	return fields
}

const (
	// maxFormatBytes is low, since every filter chain has a copy.
	maxFormatBytes = 8 << 10
	// maxFieldDepth keeps far from the nesting at which Envoy cannot decode a listener.
	maxFieldDepth = 8
	defaultIsUsed = "the default format is used"
)

// plainOperators take no argument and no length.
var plainOperators = strings.Fields(`
	ACCESS_LOG_TYPE BYTES_RECEIVED BYTES_RETRANSMITTED BYTES_SENT CONNECTION_ID CONNECTION_TERMINATION_DETAILS CUSTOM_FLAGS
	DOWNSTREAM_DIRECT_LOCAL_ADDRESS DOWNSTREAM_DIRECT_LOCAL_ADDRESS_WITHOUT_PORT DOWNSTREAM_DIRECT_LOCAL_PORT
	DOWNSTREAM_DIRECT_REMOTE_ADDRESS DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT DOWNSTREAM_DIRECT_REMOTE_PORT
	DOWNSTREAM_HANDSHAKE_DURATION DOWNSTREAM_HEADER_BYTES_RECEIVED DOWNSTREAM_HEADER_BYTES_SENT
	DOWNSTREAM_LOCAL_ADDRESS DOWNSTREAM_LOCAL_ADDRESS_WITHOUT_PORT DOWNSTREAM_LOCAL_DNS_SAN DOWNSTREAM_LOCAL_IP_SAN DOWNSTREAM_LOCAL_PORT
	DOWNSTREAM_LOCAL_SUBJECT DOWNSTREAM_LOCAL_URI_SAN DOWNSTREAM_PEER_CERT DOWNSTREAM_PEER_CERT_V_END DOWNSTREAM_PEER_CERT_V_START
	DOWNSTREAM_PEER_DNS_SAN DOWNSTREAM_PEER_FINGERPRINT_1 DOWNSTREAM_PEER_FINGERPRINT_256 DOWNSTREAM_PEER_IP_SAN DOWNSTREAM_PEER_ISSUER
	DOWNSTREAM_PEER_SERIAL DOWNSTREAM_PEER_SUBJECT DOWNSTREAM_PEER_URI_SAN
	DOWNSTREAM_REMOTE_ADDRESS DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT DOWNSTREAM_REMOTE_PORT
	DOWNSTREAM_TLS_CIPHER DOWNSTREAM_TLS_SESSION_ID DOWNSTREAM_TLS_VERSION DOWNSTREAM_TRANSPORT_FAILURE_REASON
	DOWNSTREAM_WIRE_BYTES_RECEIVED DOWNSTREAM_WIRE_BYTES_SENT DURATION EMIT_TIME FILTER_CHAIN_NAME GRPC_STATUS GRPC_STATUS_NUMBER HOSTNAME
	LOCAL_REPLY_BODY PACKETS_RETRANSMITTED PATH PROTOCOL REQUESTED_SERVER_NAME REQUEST_DURATION REQUEST_HEADERS_BYTES REQUEST_TX_DURATION
	RESPONSE_CODE RESPONSE_CODE_DETAILS RESPONSE_DURATION RESPONSE_FLAGS RESPONSE_FLAGS_LONG RESPONSE_HEADERS_BYTES RESPONSE_TRAILERS_BYTES
	RESPONSE_TX_DURATION ROUNDTRIP_DURATION ROUTE_NAME START_TIME START_TIME_LOCAL STREAM_ID TRACE_ID UNIQUE_ID
	UPSTREAM_CLUSTER UPSTREAM_CLUSTER_RAW UPSTREAM_CONNECTION_ID UPSTREAM_CONNECTION_POOL_READY_DURATION
	UPSTREAM_HEADER_BYTES_RECEIVED UPSTREAM_HEADER_BYTES_SENT UPSTREAM_HOST UPSTREAM_HOST_NAME UPSTREAM_HOST_NAME_WITHOUT_PORT
	UPSTREAM_LOCAL_ADDRESS UPSTREAM_LOCAL_ADDRESS_WITHOUT_PORT UPSTREAM_LOCAL_DNS_SAN UPSTREAM_LOCAL_IP_SAN UPSTREAM_LOCAL_PORT UPSTREAM_LOCAL_URI_SAN
	UPSTREAM_PEER_CERT UPSTREAM_PEER_CERT_V_END UPSTREAM_PEER_CERT_V_START UPSTREAM_PEER_DNS_SAN UPSTREAM_PEER_IP_SAN UPSTREAM_PEER_ISSUER
	UPSTREAM_PEER_SUBJECT UPSTREAM_PEER_URI_SAN UPSTREAM_PROTOCOL UPSTREAM_REMOTE_ADDRESS UPSTREAM_REMOTE_ADDRESS_WITHOUT_PORT UPSTREAM_REMOTE_PORT
	UPSTREAM_REQUEST_ATTEMPT_COUNT UPSTREAM_TLS_CIPHER UPSTREAM_TLS_SESSION_ID UPSTREAM_TLS_VERSION UPSTREAM_TRANSPORT_FAILURE_REASON
	UPSTREAM_WIRE_BYTES_RECEIVED UPSTREAM_WIRE_BYTES_SENT VIRTUAL_CLUSTER_NAME`)

const (
	headerArgument = `:?[-\w.]+(\?:?[-\w.]+)?`
	keysArgument   = `[-\w./]+(:[-\w./]+)*`
	timePoint      = `(DS_RX_BEG|DS_RX_END|US_CX_BEG|US_CX_END|US_HS_END|US_TX_BEG|US_TX_END|US_RX_BEG|US_RX_END|DS_TX_BEG|DS_TX_END)`
)

// operatorPattern matches the other operators that Envoy is known to take, but for CEL. Those in the first group may have a length.
const operatorPattern = `^%((` +
	`(REQ|RESP|TRAILER|REQUEST_HEADER|RESPONSE_HEADER|RESPONSE_TRAILER|REQ_WITHOUT_QUERY)\(` + headerArgument + `\)|` +
	`DYNAMIC_METADATA\(` + keysArgument + `\)|` +
	`METADATA\((DYNAMIC|CLUSTER|ROUTE|UPSTREAM_HOST|LISTENER|VIRTUAL_HOST):` + keysArgument + `\)|` +
	`(UPSTREAM_)?FILTER_STATE\([-\w./]+(:PLAIN|:TYPED|:FIELD:[-\w.]+)?\)|` +
	`(ENVIRONMENT|QUERY_PARAM)\([-\w.]+\)|` +
	`PATH\((WQ|NQ)(:(ORIG|PATH|ORIG_OR_PATH))?\)` +
	`)(:[1-9]\d{0,5})?|` +
	`(CLUSTER|UPSTREAM)_METADATA\(` + keysArgument + `\)|` +
	`GRPC_STATUS\((CAMEL_STRING|SNAKE_STRING|NUMBER)\)|` +
	`COMMON_DURATION\(` + timePoint + `:` + timePoint + `(:(ms|us|ns))?\)|` +
	// Envoy forbids %n in the format of a time.
	`(START_TIME|START_TIME_LOCAL|EMIT_TIME)\(([-\w :.,/+]|%[1-9]?f|%E[0-9*]?[Sz]|%[a-mo-zA-DF-NP-Z])+\)` +
	`)%$`

var (
	// Compiled, it takes 200 KiB, and few meshes have a format of their own.
	operatorWithArgument = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(operatorPattern) })
	// formatToken finds an escaped sign, what Envoy reads as one operator, or else a lone sign.
	formatToken = regexp.MustCompile(`%(%|[A-Z0-9_]+(\(.*?\))?(:\d+)?%)?`)
	celOperator = regexp.MustCompile(`^%CEL\((.*)\)(:[1-9]\d{0,5})?%$`)
)

// lowerFormat keeps the operators that Envoy is known to take, since any other gets the whole listener rejected.
func lowerFormat(format string, n common.Notes) string {
	return formatToken.ReplaceAllStringFunc(format, func(token string) string {
		if token == "%" {
			n.Warn("", `a "%" starts no command operator`, "it stands for itself")
			return "%%"
		}
		if err := checkOperator(token); err != nil {
			n.Warn("", fmt.Sprintf("%.80q: %.200s", token, err), `"-" takes its place`)
			return "-"
		}
		return token
	})
}

func checkOperator(token string) error {
	if token == "%%" || slices.Contains(plainOperators, token[1:len(token)-1]) || operatorWithArgument().MatchString(token) {
		return nil
	}
	parts := celOperator.FindStringSubmatch(token)
	if parts == nil {
		return errors.New("it is no command operator that Envoy is known to take")
	}
	if err := cel.CheckForEnvoy(parts[1]); err != nil {
		return fmt.Errorf("the expression is none that Envoy is known to take: %w", err)
	}
	return nil
}

// lowerLogText never returns an empty format.
func lowerLogText(format string, n common.Notes) string {
	if len(format) > maxFormatBytes {
		n.Warn("", fmt.Sprintf("it has more than %d bytes", maxFormatBytes), defaultIsUsed)
		return defaultLogText
	}
	if format == "" {
		return defaultLogText
	}
	return lowerFormat(format, n)
}

// lowerLogFields returns nil if there are none that can be used.
func lowerLogFields(text string, n common.Notes) *structpb.Struct {
	if text == "" {
		return nil
	}
	fields := &structpb.Struct{}
	if len(text) > maxFormatBytes || json.Unmarshal([]byte(text), fields) != nil {
		n.Warn("", fmt.Sprintf("expected a JSON object of up to %d bytes", maxFormatBytes), defaultIsUsed)
		return nil
	}
	if len(fields.GetFields()) == 0 {
		return nil
	}
	lowerLogValue(structpb.NewStructValue(fields), 0, n)
	return fields
}

func lowerLogValue(value *structpb.Value, depth int, n common.Notes) {
	if depth > maxFieldDepth {
		n.Warn("", fmt.Sprintf("a value is nested more than %d deep", maxFieldDepth), `"-" takes its place`)
		value.Kind = &structpb.Value_StringValue{StringValue: "-"}
	}
	if text, ok := value.GetKind().(*structpb.Value_StringValue); ok {
		text.StringValue = lowerFormat(text.StringValue, n)
	}
	fields := value.GetStructValue().GetFields()
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		lowerLogValue(fields[name], depth+1, n)
	}
	for _, item := range value.GetListValue().GetValues() {
		lowerLogValue(item, depth+1, n)
	}
}
