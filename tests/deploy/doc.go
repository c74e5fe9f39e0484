// Package deploy checks the Helm chart, the Container Apps definition and the Compose file with
// the programs that read them, and runs the binary as each of them would.
package deploy
