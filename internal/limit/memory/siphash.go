package memory

import "math/bits"

// Secret keys a hash that is the same in every process.
type Secret [2]uint64

// hash is SipHash-2-4. It is written out because this package imports only the standard library,
// and a hash passed in as a function would move every caller's key to the heap.
func (k *Secret) hash(s string) uint64 {
	v := sipState{k[0] ^ 0x736f6d6570736575, k[1] ^ 0x646f72616e646f6d, k[0] ^ 0x6c7967656e657261, k[1] ^ 0x7465646279746573}
	last := uint64(len(s)) << 56
	for ; len(s) >= 8; s = s[8:] {
		v = v.absorb(load64(s))
	}
	for i := range len(s) {
		last |= uint64(s[i]) << (8 * i)
	}
	v = v.absorb(last)
	v.c ^= 0xff
	v = v.rounds(4)
	return v.a ^ v.b ^ v.c ^ v.d
}

type sipState struct{ a, b, c, d uint64 }

func (v sipState) absorb(word uint64) sipState {
	v.d ^= word
	v = v.rounds(2)
	v.a ^= word
	return v
}

func (v sipState) rounds(n int) sipState {
	for range n {
		v.a += v.b
		v.c += v.d
		v.b = bits.RotateLeft64(v.b, 13) ^ v.a
		v.d = bits.RotateLeft64(v.d, 16) ^ v.c
		v.a = bits.RotateLeft64(v.a, 32) + v.d
		v.c += v.b
		v.b = bits.RotateLeft64(v.b, 17) ^ v.c
		v.d = bits.RotateLeft64(v.d, 21) ^ v.a
		v.c = bits.RotateLeft64(v.c, 32)
	}
	return v
}
