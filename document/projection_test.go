package document

import (
	"encoding/json/jsontext"
	"fmt"
	"strings"
	"testing"
)

const nestedDocument = `{"name":"tent","size.eu":42,"note":null,"attributes":{"color":"red","weight":{"kg":2,"lb":4.4},"brand":null},` +
	`"variants":[{"sku":"a","stock":1},{"stock":2},7,{"sku":"b"}],"size":{"eu":43}}`

func TestFieldReader(t *testing.T) {
	t.Run("EachSelectsPaths", func(t *testing.T) {
		for list, expected := range map[string]string{
			"name":                                  `name="tent"`,
			"attributes.color":                      `attributes={"color":"red"}`,
			"attributes.weight.kg,attributes.color": `attributes={"color":"red","weight":{"kg":2}}`,
			"size,size.us":                          `size={"eu":43}`,
			"variants.sku":                          `variants=[{"sku":"a"},{"sku":"b"}]`,
			"size.eu":                               `size.eu=42 size={"eu":43}`,
			"name.first,attributes.colour,attr":     ``,
		} {
			var visited []string
			err := new(FieldReader).VisitFields([]byte(nestedDocument), strings.Split(list, ","), func(name string, value jsontext.Value) {
				visited = append(visited, name+"="+string(value))
			})
			if actual := strings.Join(visited, " "); err != nil || actual != expected {
				t.Errorf("list %s: got %s (error %v), expected %s", list, actual, err, expected)
			}
		}
	})
	t.Run("HasRequiresNonNullValue", func(t *testing.T) {
		var reader FieldReader
		for path, expected := range map[string]bool{
			"name": true, "attributes": true, "attributes.weight.kg": true, "variants.sku": true, "size.eu": true,
			"brnad": false, "note": false, "attributes.brand": false, "variants.price": false, "name.first": false,
		} {
			if actual := reader.HasField([]byte(nestedDocument), path); actual != expected {
				t.Errorf("Has(%q) = %t, expected %t", path, actual, expected)
			}
		}
	})
}

func TestMergeFields(t *testing.T) {
	base := map[string]jsontext.Value{"attributes": []byte(`{"size":1,"color":"red"}`), "tags": []byte(`["a"]`)}
	MergeFields(base, map[string]jsontext.Value{"attributes": []byte(`{"color":"blue"}`), "tags": []byte(`["b"]`)})
	if actual, expected := fmt.Sprint(base), `map[attributes:{"color":"blue","size":1} tags:["b"]]`; actual != expected {
		t.Errorf("got %s, expected %s", actual, expected)
	}
}

func TestFindUnlistedPaths(t *testing.T) {
	value := jsontext.Value(`{"color":"red","brand":null,"weight":[{"kg":2,"lb":4.4}],"care":{"wash":30}}`)
	paths := FindUnlistedPaths([]string{"attributes.color", "attributes.weight.kg"}, "attributes", value)
	if actual, expected := fmt.Sprint(paths), "[attributes.weight.lb attributes.care]"; actual != expected {
		t.Errorf("got %s, expected %s", actual, expected)
	}
}
