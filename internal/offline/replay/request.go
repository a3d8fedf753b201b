package replay

import (
	"hash/fnv"
	"net/netip"
	"strings"
	"time"

	"github.com/tidegate/tidegate/internal/decide/attr"
	"github.com/tidegate/tidegate/internal/offline/accesslog"
	"github.com/tidegate/tidegate/internal/offline/replay/spool"
)

// request is a line of a log, cut down to the wanted attributes.
type request struct {
	time     int64
	duration time.Duration
	// client is addr as a key spells it or, if named is set, a host's name for which addr stands in.
	client string
	addr   netip.Addr
	named  bool

	method, host, target string
	others               []string
}

// writeRequest adds all of a request but its time, for [request.read].
func writeRequest(to *spool.Records, e *accesslog.Entry, wanted *attributes) {
	to.Int(int64(e.Duration))
	writeClient(to, e, wanted.ipv6Prefix)
	if wanted.method {
		to.String(e.Method)
	}
	if wanted.host {
		to.String(e.Host)
	}
	if wanted.query {
		to.String(e.Target)
	} else if wanted.path {
		path, _, _ := strings.Cut(e.Target, "?")
		to.String(path)
	}
	for _, value := range e.Others {
		to.String(value)
	}
}

func (r *request) read(from *spool.Cursor, at int64, wanted *attributes) {
	r.time, r.duration = at, time.Duration(from.Int())
	r.readClient(from)
	if wanted.method {
		r.method = from.String()
	}
	if wanted.host {
		r.host = from.String()
	}
	if wanted.query || wanted.path {
		r.target = from.String()
	}
	r.others = r.others[:0]
	for range wanted.others {
		r.others = append(r.others, from.String())
	}
}

func writeClient(to *spool.Records, e *accesslog.Entry, ipv6Prefix int) {
	to.Bytes(e.Addr.AsSlice())
	if e.Addr.IsValid() && (e.Client[0] == '[' || strings.IndexByte(e.Client, ':') >= 0) {
		to.Bytes(attr.AppendAddrKey(make([]byte, 0, 64), e.Addr, ipv6Prefix))
	} else {
		to.String(e.Client)
	}
}

// readClient gives names addresses of their own, so that they count as separate clients.
func (r *request) readClient(from *spool.Cursor) {
	r.addr, _ = netip.AddrFromSlice(from.Bytes())
	r.client = from.String()
	if r.named = !r.addr.IsValid() && r.client != ""; r.named {
		hash := fnv.New64a()
		hash.Write([]byte(r.client))
		var unique [16]byte // in fd00::/8, which no public client has
		copy(unique[1:], hash.Sum(nil)[1:])
		unique[0] = 0xfd
		r.addr = netip.AddrFrom16(unique)
	}
}
