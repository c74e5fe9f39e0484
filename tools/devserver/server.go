package devserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const recordSuffix = ".server.json"

// server is the record of one server, stored as JSON in the state directory.
type server struct {
	recordPath string

	EnvName string
	Addr    string
	URL     string
	Data    string
	Launch  launchSpec
	Process processID
}

func (s *Stack) recordPath(name string) string { return filepath.Join(s.dir, name+recordSuffix) }

func (s *Stack) loadRecord(k Kind) (*server, error) { return readRecord(s.recordPath(k.name)) }

func (s *Stack) loadRecords() ([]*server, error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, err
	}
	var servers []*server
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), recordSuffix) {
			continue
		}
		srv, err := readRecord(filepath.Join(s.dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		servers = append(servers, srv)
	}
	return servers, nil
}

func readRecord(path string) (*server, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	srv := &server{recordPath: path}
	if err := json.Unmarshal(text, srv); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return srv, nil
}

func (s *server) save() error {
	text, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return writeAtomically(s.recordPath, text)
}

func (s *server) logPath() string { return strings.TrimSuffix(s.recordPath, recordSuffix) + ".log" }

func (s *server) readLogTail(ctx context.Context) string {
	if s.Launch.Container != "" {
		out, _ := exec.CommandContext(ctx, "docker", "logs", "--tail=20", s.Launch.Container).CombinedOutput()
		return "end of the container's log:\n" + string(out)
	}
	text, _ := os.ReadFile(s.logPath())
	return fmt.Sprintf("end of %s:\n%s", s.logPath(), text[max(0, len(text)-3000):])
}

func (s *server) isRunning() bool {
	if s.Launch.Container != "" {
		return getContainerPID(s.Launch.Container) != 0
	}
	return s.Process.isAlive()
}

func (s *server) start(ctx context.Context, detach bool) error {
	if name := s.Launch.Container; name != "" {
		if _, err := runDocker(ctx, "start", name); err != nil {
			return err
		}
		s.Process = getProcessID(getContainerPID(name))
		return s.save()
	}

	for _, path := range s.Launch.StaleFiles {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	cmd, err := s.Launch.newCommand(context.WithoutCancel(ctx), s.Data)
	if err != nil {
		return err
	}
	process, err := spawnProcess(cmd, s.logPath(), detach)
	if err != nil {
		return err
	}
	s.Process = getProcessID(process.PID())
	return s.save()
}

// newCommand returns the spec's command, with dir as its working directory.
func (l launchSpec) newCommand(ctx context.Context, dir string) (*exec.Cmd, error) {
	cmd := exec.CommandContext(ctx, l.Command[0], l.Command[1:]...)
	cmd.Dir = dir
	// The environment is not inherited: PGDATA or JAVA_TOOL_OPTIONS would reconfigure the server.
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "LC_ALL=C"}, l.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if !l.Unprivileged {
		return cmd, nil
	}
	var err error
	cmd.SysProcAttr.Credential, err = chownToNobody(dir)
	return cmd, err
}

func (s *server) stop(ctx context.Context) error {
	if name := s.Launch.Container; name != "" {
		_, err := runDocker(ctx, "stop", "-t", fmt.Sprint(stopTimeout.Seconds()), name)
		return err
	}
	tree := s.Process.listProcessTree()
	s.Process.sendSignal(s.Launch.StopSignal)
	for _, p := range tree {
		p.sendSignal(syscall.SIGCONT) // a suspended process cannot handle StopSignal
	}
	if err := waitForExit(ctx, tree); err != nil {
		return errors.Join(fmt.Errorf("killed after a failed graceful stop: %w", err), s.kill(context.WithoutCancel(ctx)))
	}
	return nil
}

func (s *server) kill(ctx context.Context) error {
	if !s.isRunning() {
		return nil
	}
	if name := s.Launch.Container; name != "" {
		_, err := runDocker(ctx, "kill", name)
		return err
	}
	// While suspended, the parent can neither fork a child that is missed below nor react to its children's exits.
	s.Process.sendSignal(syscall.SIGSTOP)
	tree := s.Process.listProcessTree()
	for _, p := range tree {
		p.sendSignal(syscall.SIGKILL)
	}
	return waitForExit(ctx, tree)
}

func (s *server) destroy(ctx context.Context) error {
	var err error
	if name := s.Launch.Container; name != "" {
		_, err = runDocker(ctx, "rm", "--force", "--volumes", name)
	} else {
		// Stop gracefully although the data is deleted: a killed Postgres leaks shared memory.
		err = s.stop(ctx)
	}
	if s.isRunning() {
		return err
	}
	return errors.Join(err, os.RemoveAll(s.Data), os.Remove(s.recordPath))
}
