package job

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"lancekeeper/internal/state"
	"lancekeeper/policy"
)

// Digest identifies settings in the cache without showing them, as they may hold a secret.
func Digest(settings ...any) string {
	hash := sha256.New()
	for _, part := range settings {
		text, _ := json.Marshal(part) // plain data
		hash.Write(text)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:8])
}

// OutageOf forgets an outage once the function, which may be nil, has other settings.
func OutageOf(f *policy.Function, last state.Outage) state.Outage {
	if last.Reason == "" || f == nil || last.Function != Digest(f) {
		return state.Outage{}
	}
	return last
}

// NextOutage has the daemon leave a function alone for longer than the last time.
func NextOutage(f *policy.Function, last state.Outage, cause error) state.Outage {
	// The sequence goes on from the last pause, whose next step is the new one.
	pauses := backoff.ExponentialBackOff{InitialInterval: cmp.Or(OutageOf(f, last).Pause, time.Second/2), MaxInterval: 5 * time.Minute, Multiplier: 2}
	pauses.NextBackOff()
	pause := pauses.NextBackOff()
	return state.Outage{Reason: cause.Error(), Function: Digest(f), Pause: pause, RetryAt: time.Now().Add(pause)}
}
