package attr

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// A key is text that an operator can read and type, and that no two tuples share:
//
//	acme            one attribute: its value
//	acme|42         several: joined by |, with a backslash before any | or \ in a value
//	@203.0.113.9    an attribute is missing: the client's address, or a lone @ if there is none
//	@@home          a value that starts with @ gets another, so it cannot pose as an address
const (
	missing   = '@'
	separator = '|'
)

// Anonymous is the key of the requests that lack an attribute and have no address either.
const Anonymous = string(missing)

// AppendKey appends the key that the named attributes form. IPv6 addresses are grouped by their
// first v6bits bits. The key's first part, which ends first bytes into it, names the tenant.
func (v *Values) AppendKey(dst []byte, names []Name, v6bits int) (out []byte, first int) {
	start := len(dst)
	for i, name := range names {
		if i > 0 {
			dst = append(dst, separator)
		}
		before := len(dst)
		if name.Kind == IP {
			dst = appendAddr(dst, v.Addr, v6bits)
		} else {
			dst = appendPart(dst, v.Get(name), len(names) > 1)
		}
		if len(dst) == before {
			dst = AppendValueKey(dst[:start], "", v.Addr, v6bits)
			return dst, len(dst) - start
		}
		if i == 0 {
			first = len(dst) - start
		}
	}
	return dst, first
}

// AppendAddrKey appends the key that a client's address forms.
func AppendAddrKey(dst []byte, addr netip.Addr, v6bits int) []byte {
	if !addr.IsValid() {
		return append(dst, missing)
	}
	return appendAddr(dst, addr, v6bits)
}

// AppendValueKey appends the key that one attribute's value forms, for a client that may lack it.
func AppendValueKey(dst []byte, value string, addr netip.Addr, v6bits int) []byte {
	if value == "" {
		return appendAddr(append(dst, missing), addr, v6bits)
	}
	return appendPart(dst, value, false)
}

func appendAddr(dst []byte, addr netip.Addr, v6bits int) []byte {
	switch {
	case addr.Is4():
		for _, octet := range addr.As4() {
			d := &dotted[octet]
			dst = binary.LittleEndian.AppendUint32(dst, d.text)[:len(dst)+int(d.length)]
		}
		return dst[:len(dst)-1]
	case addr.Is6() && v6bits < 128:
		return netip.PrefixFrom(addr, v6bits).Masked().AppendTo(dst)
	}
	return addr.AppendTo(dst)
}

// dotted has each octet in decimal with a dot after it. Looking that up takes none of the branches
// on its size that netip has, which a processor cannot predict.
var dotted = func() (dotted [256]struct{ text, length uint32 }) {
	for octet := range dotted {
		text := strconv.Itoa(octet) + "."
		dotted[octet].text, dotted[octet].length = binary.LittleEndian.Uint32([]byte(text+"  ")), uint32(len(text))
	}
	return dotted
}()

func appendPart(dst []byte, value string, inTuple bool) []byte {
	if value != "" && value[0] == missing {
		dst = append(dst, missing)
	}
	if !inTuple {
		return append(dst, value...)
	}
	for i := range len(value) {
		if value[i] == separator || value[i] == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, value[i])
	}
	return dst
}

// NormalKey respells a key that someone typed as AppendKey would write it: an IPv6 address becomes
// its network, for one. It reports false if the key has the wrong number of parts, or a network
// of many clients where an address belongs.
func NormalKey(key string, names []Name, v6bits int) (normal string, first int, ok bool) {
	if len(names) == 0 {
		return "", 0, key == ""
	}
	if rest, marked := strings.CutPrefix(key, string(missing)); marked {
		if addr := networkAddr(rest, v6bits); addr.IsValid() || rest == "" {
			normal = string(appendAddr([]byte{missing}, addr, v6bits))
			return normal, len(normal), true
		}
	}
	parts := []string{key}
	if len(names) > 1 {
		parts = splitKey(key)
	}
	if len(parts) != len(names) {
		return "", 0, false
	}
	var v Values
	for i, part := range parts {
		if strings.HasPrefix(part, "@@") {
			part = part[1:]
		}
		if names[i].Kind == IP {
			v.Addr = networkAddr(part, v6bits)
		} else {
			v.Pairs = append(v.Pairs, Pair{names[i].String(), part})
		}
		if part == "" || names[i].Kind == IP && !v.Addr.IsValid() {
			return "", 0, false
		}
	}
	err := v.Prepare()
	text, first := v.AppendKey(nil, names, v6bits)
	return string(text), first, err == nil
}

// networkAddr reads an address, or a network that holds no more than one client.
func networkAddr(s string, v6bits int) netip.Addr {
	network, err := ParseNetwork(s)
	if err != nil {
		return ParseAddr(s)
	}
	if network.IsSingleIP() || network.Addr().Is6() && network.Bits() >= v6bits {
		return network.Addr()
	}
	return netip.Addr{}
}

// ReplaceParts returns a key with the values of some of its parts replaced. chosen has an element for each part.
func ReplaceParts(key string, chosen []bool, replace func(part int, value string) string) string {
	parts := []string{key}
	if len(chosen) > 1 {
		parts = splitKey(key)
	}
	var replaced []byte
	for i, value := range parts {
		if i > 0 {
			replaced = append(replaced, separator)
		}
		if value = strings.TrimPrefix(value, Anonymous); chosen[i] {
			value = replace(i, value)
		}
		replaced = appendPart(replaced, value, len(chosen) > 1)
	}
	return string(replaced)
}

// HasPart reports whether a key of several attributes has value for one of them.
func HasPart(key, value string) bool {
	parts := splitKey(key)
	return len(parts) > 1 && slices.Contains(parts, string(appendPart(nil, value, false)))
}

func splitKey(key string) (parts []string) {
	var part []byte
	for i := 0; i < len(key); i++ {
		if key[i] == separator {
			parts, part = append(parts, string(part)), part[:0]
			continue
		}
		if key[i] == '\\' && i+1 < len(key) {
			i++
		}
		part = append(part, key[i])
	}
	return append(parts, string(part))
}

// IsFallback reports whether key is that of a request that lacked one of the key's attributes.
func IsFallback(key string) bool {
	return key != "" && key[0] == missing && (len(key) == 1 || key[1] != missing)
}
