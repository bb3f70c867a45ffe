// Package clustertest runs the real program on real NATS servers, all on
// loopback, and takes them away under it. It has only tests.
package clustertest
