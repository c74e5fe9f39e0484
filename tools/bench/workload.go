package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
)

// poolSize is the number of distinct texts and vectors, so that a million events need not be
// stored in memory. No measured component caches or compresses across events.
const poolSize = 4093

// workload is a seeded stream of upserts as Python's json module prints them: 75 words of text
// and a normalised embedding.
type workload struct {
	dimensions int
	events     []productVersion
	// latestEvents is the index of each product's last event.
	latestEvents   []int
	texts          []string
	vectors        [][]float32
	encodedVectors [][]byte // each vector as JSON, followed by the event's closing brackets
}

type productVersion struct{ product, version int32 }

// newWorkload creates one event per product. Further events follow a Zipf distribution over the
// products, and all are shuffled; each product's versions stay in order.
func newWorkload(seed uint64, dimensions, products, events int) *workload {
	random := rand.New(rand.NewPCG(seed, uint64(dimensions)))
	w := &workload{dimensions: dimensions, events: make([]productVersion, events), latestEvents: make([]int, products)}
	productDistribution := rand.NewZipf(random, 1.05, 10, uint64(products-1))
	for i := range w.events {
		if w.events[i].product = int32(i); i >= products {
			w.events[i].product = int32(productDistribution.Uint64())
		}
	}
	if events > products {
		random.Shuffle(events, func(i, j int) { w.events[i], w.events[j] = w.events[j], w.events[i] })
	}
	versions := make([]int32, products)
	for i, e := range w.events {
		versions[e.product]++
		w.events[i].version, w.latestEvents[e.product] = versions[e.product], i
	}
	w.fillPools(random)
	return w
}

func (w *workload) fillPools(random *rand.Rand) {
	vocabulary := make([]string, 20_000)
	for i := range vocabulary {
		for range 3 + random.IntN(6) {
			vocabulary[i] += string(rune('a' + random.IntN(26)))
		}
	}
	wordDistribution := rand.NewZipf(random, 1.1, 2, uint64(len(vocabulary)-1))
	for range poolSize {
		words := make([]string, 72)
		for i := range words {
			words[i] = vocabulary[wordDistribution.Uint64()]
		}
		w.texts = append(w.texts, fmt.Sprintf(`"description": "%s", "tags": ["%s"]`,
			strings.Join(words[3:], " "), strings.Join(words[:3], `", "`)))

		vector, squares := make([]float32, w.dimensions), 0.0
		for i := range vector {
			vector[i] = float32(random.NormFloat64())
			squares += float64(vector[i] * vector[i])
		}
		var encoded []byte
		for i := range vector {
			vector[i] /= float32(math.Sqrt(squares))
			encoded = append(strconv.AppendFloat(encoded, float64(vector[i]), 'g', -1, 64), ", "...)
		}
		w.vectors, w.encodedVectors = append(w.vectors, vector), append(w.encodedVectors, append(encoded[:len(encoded)-2], "]}"...))
	}
}

// idMarker precedes the product's number in its id, so that a timingProxy can find it in any protocol.
const idMarker = "-8bec-"

// formatProductID starts the id with a hash, so that indexes get the insert pattern of random UUIDs.
func formatProductID(product int) string {
	hash := uint64(product+1) * 0x9e3779b97f4a7c15
	hash = (hash ^ hash>>31) * 0xbf58476d1ce4e5b9
	return fmt.Sprintf("%08x-%04x-4%03x%s%012d", hash>>32, hash>>16&0xffff, hash&0xfff, idMarker, product)
}

// forEachProduct calls visit with the number of each product id in request.
func forEachProduct(request []byte, visit func(product int)) {
	for found := true; found; {
		if _, request, found = bytes.Cut(request, []byte(idMarker)); found && len(request) >= 12 {
			if product, err := strconv.Atoi(string(request[:12])); err == nil {
				visit(product)
			}
		}
	}
}

func (w *workload) formatName(event int) string {
	return fmt.Sprintf("Product %d edition %d", w.events[event].product, w.events[event].version)
}

func (w *workload) getVector(event int) []float32 { return w.vectors[event%poolSize] }

// encodeParts returns an event's body in two slices. tail is shared, and must not be modified.
func (w *workload) encodeParts(event int) (head, tail []byte) {
	e := w.events[event]
	head = fmt.Appendf(nil, `{"product_id": "%s", "version": %d, "product_name": "%s", %s, "embedding": [`,
		formatProductID(int(e.product)), e.version, w.formatName(event), w.texts[(event+event/poolSize)%poolSize])
	return head, w.encodedVectors[event%poolSize]
}

func (w *workload) encodeBody(event int) []byte {
	head, tail := w.encodeParts(event)
	return append(head, tail...)
}

func (w *workload) openJSONLines() io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		lines := bufio.NewWriterSize(writer, 1<<20)
		for event := range w.events {
			head, tail := w.encodeParts(event)
			for _, part := range [][]byte{head, tail, {'\n'}} {
				if _, err := lines.Write(part); err != nil {
					return // the reader has closed
				}
			}
		}
		writer.CloseWithError(lines.Flush())
	}()
	return reader
}
