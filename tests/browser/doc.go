// Package browser tests the web console in a headless Chromium, against the indexrelay binary.
package browser
