package event

import (
	"reflect"
	"slices"

	"github.com/vmihailenco/msgpack/v5"
)

// msgpack makes room for as many items as a list or a map claims to have. These
// decoders make room as items arrive, so that a false length costs nothing. A
// list or a map of a new type needs a line here, which FuzzDecode's seeds check.
func init() {
	msgpack.Register([]byte(nil), nil, decodeBytes)
	boundList[uint64]()
	boundList[int]()
	boundList[string]()
	boundList[Delivery]()
	boundMap[uint64, Held]()
	boundMap[uint64, PurgeBegan]()
	boundMap[uint64, []byte]()
	boundMap[string, uint64]()
	boundMap[string, int]()
	boundMap[string, string]()
	boundMap[string, []uint64]()
	boundMap[string, Defined]()
}

// trusted is the most items that get room on the strength of a length alone.
const trusted = 1024

func decodeBytes(d *msgpack.Decoder, v reflect.Value) error {
	n, err := d.DecodeBytesLen()
	var data []byte
	if n == 0 {
		data = []byte{}
	}
	for len(data) < n && err == nil {
		have, more := len(data), min(n-len(data), max(len(data), 4*trusted))
		data = slices.Grow(data, more)[:have+more]
		err = d.ReadFull(data[have:])
	}
	v.SetBytes(data)
	return err
}

func boundList[T any]() {
	msgpack.Register([]T(nil), nil, func(d *msgpack.Decoder, v reflect.Value) error {
		n, err := d.DecodeArrayLen()
		list := v.Addr().Interface().(*[]T)
		if *list = nil; n >= 0 {
			*list = make([]T, 0, min(n, trusted))
		}
		for i := 0; i < n && err == nil; i++ {
			var zero T
			*list = append(*list, zero)
			err = d.Decode(&(*list)[i])
		}
		return err
	})
}

func boundMap[K comparable, V any]() {
	msgpack.Register(map[K]V(nil), nil, func(d *msgpack.Decoder, v reflect.Value) error {
		n, err := d.DecodeMapLen()
		m := v.Addr().Interface().(*map[K]V)
		if *m = nil; n >= 0 {
			*m = map[K]V{}
		}
		for i := 0; i < n && err == nil; i++ {
			var key K
			var value V
			if err = d.Decode(&key); err == nil {
				err = d.DecodeValue(reflect.ValueOf(&value).Elem())
			}
			(*m)[key] = value
		}
		return err
	})
}
