package keyed

import (
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"testing"
)

type record[K comparable] struct{ key K }

func (r *record[K]) Key() K { return r.key }

// collidingKeys returns two pairs, each with one hash.
func collidingKeys() (keys []int) {
	byHash := map[uint32]int{}
	for key := 0; len(keys) < 4; key++ {
		if earlier, taken := byHash[hashOf(key)]; taken {
			keys = append(keys, earlier, key)
		}
		byHash[hashOf(key)] = key
	}
	return keys
}

func TestActsAsAMapWhenHashesCollide(t *testing.T) {
	keys, random := append(collidingKeys(), -1), rand.New(rand.NewPCG(1, 2))
	var set Set[int, *record[int]]
	want := map[int]*record[int]{}
	byKey := func(a, b *record[int]) int { return a.key - b.key }
	for step := range 2000 {
		if key := keys[random.IntN(len(keys))]; random.IntN(2) == 0 {
			set.Delete(key)
			delete(want, key)
		} else {
			want[key] = &record[int]{key}
			set.Put(want[key])
		}
		for _, key := range keys {
			if got := set.Get(key); got != want[key] {
				t.Fatalf("step %d: the key %d has %p, want %p", step, key, got, want[key])
			}
		}
		if got := slices.SortedFunc(set.All(), byKey); set.Len() != len(want) || !slices.Equal(got, slices.SortedFunc(maps.Values(want), byKey)) {
			t.Fatalf("step %d: it has %d members and yields %v, want %v", step, set.Len(), got, want)
		}
	}
}

// BenchmarkIndex reports the memory that stays for each record, beside the record itself.
func BenchmarkIndex(b *testing.B) {
	type objectID struct{ kind, namespace, name string }
	records := make([]*record[objectID], 5000)
	for i := range records {
		records[i] = &record[objectID]{objectID{"HTTPRoute", "shop", strconv.Itoa(i)}}
	}
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	measure := func(b *testing.B, put func(*record[objectID]), get func(objectID) *record[objectID]) {
		before := heap()
		for _, r := range records {
			put(r)
		}
		kept := heap() - before
		for i := 0; b.Loop(); i++ {
			get(records[i%len(records)].key)
		}
		b.ReportMetric(kept/float64(len(records)), "B/member")
	}
	b.Run("Set", func(b *testing.B) {
		var set Set[objectID, *record[objectID]]
		measure(b, set.Put, set.Get)
	})
	b.Run("map", func(b *testing.B) {
		index := map[objectID]*record[objectID]{}
		measure(b, func(r *record[objectID]) { index[r.key] = r }, func(key objectID) *record[objectID] { return index[key] })
	})
}
