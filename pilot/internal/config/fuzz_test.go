package config

import "testing"

// Whatever a file holds, each object in it is either valid or refused with a reason.
func FuzzParseFile(f *testing.F) {
	f.Add(serviceYAML)
	f.Add(`{"kind": "List", "items": [{"apiVersion": "networking.istio.io/v1", "kind": "VirtualService", "metadata": {"name": "a"},
		"spec": {"hosts": ["a"], "http": [{"match": [{"uri": {"regex": "a+"}}], "timeout": "1s", "route": [{"destination": {"host": "a"}}]}]}}]}`)
	f.Add("apiVersion: security.istio.io/v1\nkind: AuthorizationPolicy\nmetadata: &m {name: a}\nspec: {<<: *m, rules: [{when: [{key: a}]}]}")
	f.Add("localityLbSetting: {distribute: [{from: a, to: {b: 100}}]}")
	f.Fuzz(func(t *testing.T, text string) {
		for _, parse := range []parser{ParseFile, ParseMeshConfig} {
			for _, result := range parse("f.yaml", "c", []byte(text)).Results {
				if result.Object == nil && len(result.Findings) == 0 {
					t.Errorf("%s is refused in silence", result.Ref)
				}
			}
		}
	})
}
