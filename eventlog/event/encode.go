package event

import (
	"reflect"
	"strings"

	"github.com/vmihailenco/msgpack/v5"
)

// msgpack's own struct encoder asks each field, through an interface, whether
// it is empty. These types are written for every message and are mostly empty,
// so they get one that writes the same bytes from the same tags, in a third of the time.
func init() {
	frequent := []any{
		Received{}, Carried{}, Message{}, Delivery{}, Attempted{}, Secret{}, Fields{}, Field{},
		Answer{}, Lookup{}, Transformed{}, Ancestor{},
	}
	for _, value := range frequent {
		msgpack.Register(value, structEncoder(reflect.TypeOf(value)), nil)
	}
}

func structEncoder(t reflect.Type) func(*msgpack.Encoder, reflect.Value) error {
	var names []string
	var always uint64
	for field := range t.Fields() {
		name, optional := strings.CutSuffix(field.Tag.Get("msgpack"), ",omitempty")
		if !optional {
			always |= 1 << len(names)
		}
		names = append(names, name)
	}
	return func(e *msgpack.Encoder, v reflect.Value) error {
		present, count := always, 0
		for i := range names {
			if !isEmpty(v.Field(i)) {
				present |= 1 << i
			}
			count += int(present >> i & 1)
		}
		err := e.EncodeMapLen(count)
		for i := 0; i < len(names) && err == nil; i++ {
			if present>>i&1 == 0 {
				continue
			}
			if err = e.EncodeString(names[i]); err == nil {
				err = encodeValue(e, v.Field(i))
			}
		}
		return err
	}
}

func isEmpty(v reflect.Value) bool {
	if v.Kind() == reflect.Slice {
		return v.Len() == 0
	}
	return v.IsZero()
}

func encodeValue(e *msgpack.Encoder, v reflect.Value) error {
	switch {
	case v.Kind() == reflect.String:
		return e.EncodeString(v.String())
	case v.CanUint():
		return e.EncodeUint(v.Uint())
	case v.CanInt():
		return e.EncodeInt(v.Int())
	case v.Kind() == reflect.Struct && v.CanAddr():
		if b, ok := v.Addr().Interface().(*Blob); ok {
			return b.EncodeMsgpack(e)
		}
	}
	return e.EncodeValue(v)
}
