package suggest

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/agnivade/levenshtein"
)

// BenchmarkEditDistance compares a name with 500 others of its length, beside a library that has no limit to stop at.
func BenchmarkEditDistance(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(length int) []byte {
		letters := make([]byte, length)
		for i := range letters {
			letters[i] = 'a' + byte(random.IntN(26))
		}
		return letters
	}
	for _, names := range []struct {
		kind string
		next func() string
	}{
		{"fields", func() string { return string(word(12)) }},
		{"hosts", func() string { return fmt.Sprintf("%s.%s.svc.cluster.local", word(16), word(8)) }},
		{"longest", func() string { return string(word(253)) }},
	} {
		name, known := names.next(), make([]string, 500)
		for i := range known {
			known[i] = names.next()
		}
		run := func(subject string, distance func(a, b string) int) {
			b.Run(names.kind+"/"+subject, func(b *testing.B) {
				for b.ReportAllocs(); b.Loop(); {
					for _, candidate := range known {
						distance(name, candidate)
					}
				}
			})
		}
		run("bounded", func(a, b string) int { return editDistance(a, b, maxEdits) })
		run("levenshtein", levenshtein.ComputeDistance)
	}
}
