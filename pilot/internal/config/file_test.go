package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

const (
	workloadJSON = `{"apiVersion": "networking.istio.io\/v1", "kind": "WorkloadEntry", "metadata": {"name": "vm"}, "spec": {"address": "10.0.0.1"}}`
	serviceYAML  = `apiVersion: networking.istio.io/v1beta1
kind: ServiceEntry
metadata: {name: echo}
spec:
  hosts: [echo.example.com]
  resolution: STATIC
  ports:
  - name: grpc
    number: 7070
  endpoints:
  - address: 10.0.0.1
`
)

func workloadYAML(name, address string) string {
	return fmt.Sprintf("---\napiVersion: networking.istio.io/v1\nkind: WorkloadEntry\nmetadata:\n  name: %s\nspec:\n  address: %s\n", name, address)
}

func addressOf(object *Object) string { return object.Spec.(*networking.WorkloadEntry).GetAddress() }

func allFindings(file File) string {
	findings := file.Findings
	for _, result := range file.Results {
		findings = append(findings, result.Findings...)
	}
	return fmt.Sprint(findings)
}

func TestFormsOfAFile(t *testing.T) {
	plain := workloadYAML("vm", "10.0.0.1")
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		text, err := unicode.UTF16(order, mark).NewEncoder().String(plain)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, text := range map[string]string{
		"BOM and CRLF":    "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16LE":        utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":        utf16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16, no mark": utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"empty documents": "# note\n---\n" + plain + "---\n# end\n",
		"other kinds":     "apiVersion: v1\nkind: Service\n" + plain,
		"JSON":            workloadJSON,
		"JSON stream":     `{"apiVersion": "v1", "kind": "Pod", "note": "\ud83d\ude00"}` + workloadJSON,
		"JSON array":      "[" + workloadJSON + "]",
		"List":            `{"apiVersion": "v1", "kind": "List", "items": [` + workloadJSON + "]}",
		"merge key":       strings.Replace(plain, "spec:\n", "status: &base {address: 10.9.9.9}\nspec:\n  <<: *base\n", 1),
	} {
		file := ParseFile("f.yaml", "c", []byte(text))
		if findings := allFindings(file); findings != "[]" || len(file.Results) != 1 {
			t.Errorf("%s: %d objects, findings %s", name, len(file.Results), findings)
		} else if got := file.Results[0].Object; got.Key() != (Key{"c", "WorkloadEntry", "default", "vm"}) || addressOf(got) != "10.0.0.1" {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestFaultsNameTheirPlace(t *testing.T) {
	edit := func(old, text string) string { return strings.Replace(serviceYAML, old, text, 1) }
	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	const object = ": ServiceEntry default/echo: "
	for _, c := range []struct {
		text, want string
		valid      int
	}{
		{edit("endpoints", "endponts"), "f.yaml:10" + object + `spec.endponts: unknown field (did you mean "endpoints"?)`, 1},
		{edit("7070", "seven") + workloadYAML("vm", "::1"), "f.yaml:9" + object + "spec.ports[0].number: expected a whole number", 1},
		{edit("7070", "70700"), "f.yaml:9" + object + "spec.ports[0].number: expected a port", 0},
		{edit("STATIC", "static"), `(did you mean "STATIC"?)`, 0},
		{edit("10.0.0.1", "10.0.0.256"), "f.yaml:11" + object + "spec.endpoints[0].address", 0},
		{edit("  resolution: STATIC\n", ""), "f.yaml:4" + object + "spec.resolution: endpoints need", 0},
		{serviceYAML + "    labels: {version: 1}\n", "labels.version: expected text, found 1 (put it in quotes)", 0},
		{serviceYAML + "    ports: {grcp: 1}\n", `(did you mean "grpc"?)`, 0},
		{edit("echo}", "echo, namespace: Shop}"), `another namespace than "shop"`, 1},
		{edit("v1beta1", "v2"), "f.yaml:1" + object + "apiVersion", 0},
		{edit("ServiceEntry", "ServiceEntyr"), `f.yaml:2: unknown kind "ServiceEntyr" (did you mean "ServiceEntry"?)`, 0},
		{edit("ServiceEntry", "EnvoyFilter"), `does not act on kind "EnvoyFilter"`, 0},
		{edit("{name: echo}", "{}"), "f.yaml:3: ServiceEntry: metadata.name", 0},
		{serviceYAML + serviceYAML, "f.yaml:13: kind is given twice", 0},
		{edit("  resolution", "\tresolution"), "f.yaml:6: invalid YAML", 0},
		{edit("STATIC", "*nowhere"), "f.yaml:6: invalid YAML", 0},
		{edit("STATIC", "STATIC # caf\xe9"), "f.yaml:6: byte 0xe9", 0},
		{"{\n\"kind\": \"List\",\n\"items\": [", "f.json:3: invalid JSON", 0},
		{bomb, "aliases expand to more than", 0},
		{"a: &a [*a]", "nested more than 64", 0},
		{strings.Repeat("[", 100_000), "f.json:1: values are nested more than 64", 0},
		{"// note\n{\n\"a\": 1, \"b\": 2}", "f.json:1: invalid JSON", 0},
		{edit("  resolution", "\tresolution"), "line 6 is indented with a tab", 0},
		{edit("kind: ", "kind:\u00a0") + "\n", "line 2 has a no-break space", 0},
		{edit("ServiceEntry", "Ｅntry"), "unknown kind", 0},
		{strings.Repeat("#", maxFileBytes+1), "larger than 16 MiB", 0},
	} {
		path := "f.yaml"
		if strings.HasPrefix(c.want, "f.json") {
			path = "f.json"
		}
		file, valid := ParseFile(path, "c", []byte(c.text)), 0
		for _, result := range file.Results {
			if result.Object != nil {
				valid++
			}
		}
		if got := allFindings(file); !strings.Contains(got, c.want) || valid != c.valid {
			t.Errorf("got %d valid objects and %s, want %d and %s", valid, got, c.valid, c.want)
		}
	}
}

func TestHealthComesFromStatus(t *testing.T) {
	const checked = `,"metadata": {"annotations": {"proxy.istio.io/health-checks-enabled": "true"}}`
	const status = `,"status": {"conditions": [{"type": "Healthy", "status": "%s"}]}`
	for extra, want := range map[string]bool{
		"": false, checked: true, fmt.Sprintf(status, "False"): true, checked + fmt.Sprintf(status, "True"): false,
	} {
		result := WorkloadEntry.Decode([]byte(`{"spec": {"address": "::1"}`+extra+"}"), model.ObjectRef{})
		if result.Object == nil || result.Object.Unhealthy != want {
			t.Errorf("%s: got %+v, want unhealthy %t", extra, result, want)
		}
	}
}

func TestDurationsWrappersAndOneofs(t *testing.T) {
	kind := newKind[*networking.TrafficPolicy]("", "Policy", "", nil)
	got := kind.Decode([]byte(`{"spec": {"outlier_detection": {"interval": "1m", "consecutive5xxErrors": "7", "splitExternalLocalOriginErrors": true}}}`), model.ObjectRef{}).Object.Spec.(*networking.TrafficPolicy)
	if o := got.GetOutlierDetection(); o.GetInterval().AsDuration() != time.Minute || o.GetConsecutive_5XxErrors().GetValue() != 7 || !o.GetSplitExternalLocalOriginErrors() {
		t.Errorf("got %v", got)
	}
	result := kind.Decode([]byte(`{"spec": {"loadBalancer": {"simple": "RANDOM", "consistentHash": {}}}}`), model.ObjectRef{})
	if !strings.Contains(fmt.Sprint(result.Findings), "cannot be set together with simple") {
		t.Errorf("got %v", result.Findings)
	}
}
