// Package envoyapi speaks Envoy's protocols: requests in, decisions out.
//
// Each protocol is a door. A door decodes its message into a descriptors.Request,
// sends it down the one decision path (match, decide, observe, hold) and encodes
// the answer. Only this package reads the clock for a decision, or sleeps.
//
// Envoy admits a request when its call fails or is late. So no wait outlasts the
// call's deadline, and nothing that an end client controls becomes an error:
// invalid UTF-8 is text like any other, and a request past a limit on size is
// refused. Errors are for requests that only a wrong configuration can send.
package envoyapi
