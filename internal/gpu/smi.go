package gpu

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"
)

// smiTimeout allows for a driver that has to wake eight cards first.
const smiTimeout = 20 * time.Second

// SMI runs nvidia-smi. A faulty card can hang that program beyond the reach of
// SIGKILL, so a call never waits for it to die, and none starts until it has.
type SMI struct{ running atomic.Bool }

func (s *SMI) run(ctx context.Context, args ...string) ([]byte, error) {
	if !s.running.CompareAndSwap(false, true) {
		return nil, errors.New("an earlier nvidia-smi has not ended")
	}
	ctx, cancel := context.WithTimeout(ctx, smiTimeout)
	defer cancel()
	var output []byte
	done := make(chan error, 1)
	go func() {
		var err error
		output, err = exec.CommandContext(ctx, "nvidia-smi", args...).Output()
		s.running.Store(false)
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return nil, fmt.Errorf("nvidia-smi: %w: %.200s", err, bytes.TrimSpace(output))
		}
		return output, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("nvidia-smi did not answer: %w", ctx.Err())
	}
}

func (s *SMI) query(ctx context.Context) ([]card, error) {
	output, err := s.run(ctx, "-q", "-x")
	if err != nil {
		return nil, err
	}
	return parseReport(output)
}

// card is what "nvidia-smi -q -x" says of one.
type card struct {
	Product string `xml:"product_name"`
	UUID    string `xml:"uuid"`
	Minor   string `xml:"minor_number"`
	MIG     string `xml:"mig_mode>current_mig"`
	Memory  memory `xml:"fb_memory_usage"`
	Busy    figure `xml:"utilization>gpu_util"`
	Slices  []struct {
		Index    int    `xml:"index"`
		Instance int    `xml:"gpu_instance_id"`
		Compute  int    `xml:"compute_instance_id"`
		Memory   memory `xml:"fb_memory_usage"`
	} `xml:"mig_devices>mig_device"`
}

type memory struct {
	Total figure `xml:"total"`
	Used  figure `xml:"used"`
}

// figure is text such as "40960 MiB" or "37 %". "N/A" counts as zero.
type figure string

func (f figure) number() (n uint64) {
	_, _ = fmt.Sscanf(string(f), "%d", &n)
	return n
}

func (c card) sliced() bool { return c.MIG == "Enabled" }

func parseReport(output []byte) ([]card, error) {
	var report struct {
		Cards []card `xml:"gpu"`
	}
	if err := xml.Unmarshal(output, &report); err != nil {
		return nil, fmt.Errorf("read nvidia-smi's report: %w", err)
	}
	return report.Cards, nil
}

type sliceKey struct {
	card  string
	index int
}

type sliceName struct{ profile, uuid string }

// parseListing reads "nvidia-smi -L", which alone names the slices:
//
//	GPU 0: NVIDIA A100-SXM4-80GB (UUID: GPU-5d5ba0d6-...)
//	  MIG 1g.10gb     Device  0: (UUID: MIG-c6d4f1ef-...)
func parseListing(listing string) map[sliceKey]sliceName {
	names := map[sliceKey]sliceName{}
	var key sliceKey
	for line := range strings.Lines(listing) {
		label, uuid, _ := strings.Cut(strings.TrimSuffix(strings.TrimSpace(line), ")"), "(UUID: ")
		var profile string
		if _, err := fmt.Sscanf(label, "MIG %s Device %d", &profile, &key.index); err == nil {
			names[key] = sliceName{profile, uuid}
		} else if strings.HasPrefix(label, "GPU ") {
			key.card = uuid
		}
	}
	return names
}
