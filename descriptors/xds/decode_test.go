package xds

import (
	"fmt"
	"strings"
	"testing"

	configv3 "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"google.golang.org/protobuf/proto"
)

func FuzzUnmarshalInPieces(f *testing.F) {
	many := strings.Repeat(limit(1, "DAY")+",", 100) + limit(2, "HOUR")
	nested := fmt.Sprintf(`{"key": "a", "descriptors": [%s], "shadow_mode": true}, %[1]s`, many)
	message := set(f, "d", nested).GetResources()[0].GetValue()
	f.Add(message)
	f.Add(message[:len(message)-1])
	f.Fuzz(func(t *testing.T, message []byte) {
		var got, want configv3.RateLimitConfig
		err := unmarshalInPieces(message, &got, 0, nil)
		wantErr := proto.Unmarshal(message, &want)
		if (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(&got, &want) {
			t.Errorf("got %v, %v; the library gives %v, %v", &got, err, &want, wantErr)
		}
	})
}
