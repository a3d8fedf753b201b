package memory

import (
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

// The secrets of the process's hash.
var (
	seed       = maphash.MakeSeed()
	offsets    = [4]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64(), rand.Uint64()}
	multiplier = struct{ hi, lo uint64 }{rand.Uint64(), rand.Uint64() | 1}
)

// Hash returns what the key table knows a key by. It is never 0, which marks an empty slot.
//
// For a short key, the calls into maphash would take longer than the hashing. Such a key goes through
// two universal hashes instead: UMAC's NH down to 128 bits, and multiply-shift down to 63. Whichever
// two keys are chosen without knowing the secrets, their chance of colliding is below 2^-61.
func (kt *KeyTable) Hash(key string) uint64 {
	var hi, lo uint64
	switch n := len(key); {
	case kt.kept != nil:
		return max(kt.kept.secret.hash(key)&^refusedBit, 1)
	case n > 32:
		return max(maphash.Comparable(seed, key)&^refusedBit, 1)
	case n < 4:
		for i := range n {
			lo = lo<<8 | uint64(key[i])
		}
	case n < 8:
		hi, lo = bits.Mul64(load32(key)+offsets[0], load32(key[n-4:])+offsets[1])
	default:
		hi, lo = bits.Mul64(load64(key)+offsets[0], load64(key[n-8:])+offsets[1])
		if n > 16 {
			midHi, midLo := bits.Mul64(load64(key[8:])+offsets[2], load64(key[n-16:])+offsets[3])
			var carry uint64
			lo, carry = bits.Add64(lo, midLo, 0)
			hi += midHi + carry
		}
	}
	hi += uint64(len(key)) // the words overlap, so keys of two lengths can have the same ones
	top, _ := bits.Mul64(lo, multiplier.lo)
	return max(scatter((top+hi*multiplier.lo+lo*multiplier.hi)>>1), 1)
}

// scatter permutes the numbers of 63 bits, so that keys in a series do not fall on slots in a series.
func scatter(h uint64) uint64 {
	h = (h ^ h>>32) * 0x9e3779b97f4a7c15 &^ refusedBit
	return h ^ h>>32
}

// load32 and load64 read the start of s in little-endian order. Each compiles to one instruction.

func load32(s string) uint64 {
	_ = s[3]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24
}

func load64(s string) uint64 {
	_ = s[7]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}
