package memory

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
)

func TestEveryBitOfAKeyAndItsLengthChangeItsHash(t *testing.T) {
	var kt KeyTable
	seen := map[uint64]string{}
	note := func(key []byte) {
		hash := kt.Hash(string(key))
		if other, taken := seen[hash]; taken && other != string(key) || hash == 0 || hash&refusedBit != 0 {
			t.Fatalf("%q has the hash %x, as has %q", key, hash, other)
		}
		seen[hash] = string(key)
	}
	for _, filler := range []byte{0, 'a', 0xff} {
		for length := range 40 {
			key := bytes.Repeat([]byte{filler}, length)
			note(key)
			for bit := range 8 * length {
				key[bit/8] ^= 1 << (bit % 8)
				note(key)
				key[bit/8] ^= 1 << (bit % 8)
			}
		}
	}
}

// Each place gets 100 keys on average. By chance, one would get under 30 or over 200 less than once in 10^11 runs.
func TestKeysInASeriesSpreadOverSlotsAndShards(t *testing.T) {
	const places = 256
	var kt KeyTable
	for _, format := range []string{"%05d", "user:%d", "%d@example.com", "2001:db8:%x::/64", "tenant-00%05d|/api/orders"} {
		var slots, shards [places]int
		for i := range 100 * places {
			hash := kt.Hash(fmt.Sprintf(format, i))
			slots[hash%places]++
			shards[place(hash)%places]++
		}
		if all := slices.Concat(slots[:], shards[:]); slices.Min(all) < 30 || slices.Max(all) > 200 {
			t.Errorf("%s: places have from %d to %d keys", format, slices.Min(all), slices.Max(all))
		}
	}
}
