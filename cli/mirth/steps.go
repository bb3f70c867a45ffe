package mirth

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/parser"
)

// elementsOf lists the enabled steps of a transformer or rules of a filter, in the form that they have had since 3.5.
func elementsOf(list ...*element) (enabled []*element) {
	for _, e := range cmp.Or(list...).all() {
		if e.name == "step" || e.name == "rule" {
			e = upgraded(e)
		}
		if !e.isNot("enabled") {
			enabled = append(enabled, e)
		}
	}
	return enabled
}

func stepsOf(e *element) []*element {
	return elementsOf(e.find("elements"), e.find("steps"), e.find("rules"), e.find("properties/children"))
}

// upgraded converts a step or rule from before 3.5, which keeps its settings in a map.
func upgraded(old *element) *element {
	kinds := map[string]string{
		"JavaScript": "JavaScriptStep", "Mapper": "MapperStep",
		"Message Builder": "MessageBuilderStep", "Rule Builder": "RuleBuilderRule",
	}
	names := map[string]string{
		"Script": "script", "Variable": "variable", "Mapping": "mapping", "DefaultValue": "defaultValue",
		"RegularExpressions": "replacements", "Field": "field", "Values": "values",
	}
	conditions := map[string]string{"0": "NOT_EQUAL", "1": "EQUALS", "3": "NOT_EXIST", "4": "CONTAINS", "5": "NOT_CONTAIN"}
	scopes := map[string]string{
		"global": "GLOBAL", "globalchannel": "GLOBAL_CHANNEL", "response": "RESPONSE", "connector": "CONNECTOR",
	}
	e := &element{name: cmp.Or(kinds[old.text("type")], old.text("type"))}
	for _, setting := range old.find("data").entries() {
		child := &element{name: names[setting.key], value: setting.value.value, children: setting.value.children}
		switch setting.key {
		case "Equals":
			child.name, child.value = "condition", conditions[child.value]
		case "isGlobal":
			child.name, child.value = "scope", scopes[strings.ToLower(child.value)]
		}
		e.children = append(e.children, child)
	}
	e.children = append(e.children, old.children...)
	return e
}

func kindOf(step *element) string { return step.name[strings.LastIndex(step.name, ".")+1:] }

// A stepWriter writes a connector's steps or rules as one script.
type stepWriter struct {
	*channel
	place  string
	code   strings.Builder
	lines  int
	starts []stepStart
	// xmlMessage says that msg is XML in every step, so that reading a path of it cannot throw.
	xmlMessage bool
	rules      int
}

func (w *stepWriter) line(depth int, format string, args ...any) {
	text := strings.Repeat("  ", depth) + withNewlines(fmt.Sprintf(format, args...)) + "\n"
	w.code.WriteString(text)
	w.lines += strings.Count(text, "\n")
}

func (w *stepWriter) begin(depth int, noun string, number int, step *element) (title string) {
	title = strings.TrimSpace(fmt.Sprintf("%s %d %s", noun, number+1, inParentheses(oneLine(step.text("name")))))
	w.starts = append(w.starts, stepStart{w.lines + 1, title})
	w.line(depth, "// %s%s", strings.ToUpper(title[:1]), title[1:])
	return title
}

func inParentheses(text string) string {
	if text == "" {
		return ""
	}
	return "(" + text + ")"
}

func (w *stepWriter) unsupported(title string, step *element) {
	why := "Ebb has no such step: write it in JavaScript"
	if strings.HasPrefix(kindOf(step), "External") {
		why = "the export does not hold the file " + step.text("scriptPath") + ": paste its code in the step's place"
	}
	w.todo(w.place+", "+title, "it is a %s: %s", kindOf(step), why)
}

var assignsMsg = lazyRegexp(`\bmsg\s*=[^=]`)

func (c *channel) transformerScript(place string, transformer *element) *script {
	steps := stepsOf(transformer)
	if len(steps) == 0 {
		return nil
	}
	inbound := transformer.text("inboundDataType")
	w := stepWriter{channel: c, place: place, xmlMessage: inbound != "JSON" && inbound != "RAW"}
	for i, step := range steps {
		w.xmlMessage = w.xmlMessage && !assignsMsg().MatchString(step.raw("script"))
		if i > 0 {
			w.line(0, "")
		}
		title := w.begin(0, "step", i, step)
		mappers := mappersIn(step)
		for _, mapper := range mappers {
			w.line(0, "var %s = Lists.list();", listName(mapper))
		}
		w.step(title, step, nil)
		for _, mapper := range mappers {
			w.line(0, "%s.put(%s, %s.toArray());", mapOf(mapper), quote(mapper.raw("variable")), listName(mapper))
		}
	}
	return newScript(place, w.code.String(), w.starts)
}

// mappersIn finds the Mapper steps inside an Iterator. Each gathers a list.
func mappersIn(step *element) (mappers []*element) {
	if kindOf(step) != "IteratorStep" {
		return nil
	}
	for _, child := range stepsOf(step) {
		if kindOf(child) == "MapperStep" {
			mappers = append(mappers, child)
		}
		mappers = append(mappers, mappersIn(child)...)
	}
	return mappers
}

func listName(mapper *element) string {
	return "_" + notInIdentifier().ReplaceAllString(mapper.text("variable"), "")
}

func mapOf(mapper *element) string {
	names := map[string]string{
		"CONNECTOR": "connectorMap", "GLOBAL_CHANNEL": "globalChannelMap", "GLOBAL": "globalMap", "RESPONSE": "responseMap",
	}
	return cmp.Or(names[mapper.text("scope")], "channelMap")
}

var plainPath = lazyRegexp(`^msg(\['[A-Za-z][\w.]*'\])+\.toString\(\)$`)

// step writes one step, inside Iterators that have the given index variables.
func (w *stepWriter) step(title string, step *element, indexes []string) {
	depth := len(indexes)
	mapping := cmp.Or(expression(step.text("mapping")), "''")
	switch kindOf(step) {
	case "JavaScriptStep":
		w.line(0, "%s", strings.TrimRight(step.raw("script"), " \t\r\n"))
	case "MapperStep":
		value := mapping
		rest := defaultAndReplacements(step)
		if !w.xmlMessage || !plainPath().MatchString(mapping) {
			value = "Mapper.value(() => " + inBrackets(mapping) + rest + ")"
		} else if rest != "" {
			value = "validate(" + mapping + rest + ")"
		}
		if depth > 0 {
			w.line(depth, "%s.add(%s);", listName(step), value)
		} else {
			w.line(depth, "%s.put(%s, %s);", mapOf(step), quote(step.raw("variable")), value)
		}
	case "MessageBuilderStep":
		target := cmp.Or(step.text("messageSegment"), step.text("variable"))
		if path := pathOf(target, indexes); depth > 0 && len(path) > 1 {
			w.line(depth, "MessageBuilder.prepare(%s);", strings.Join(path, ", "))
		}
		w.line(depth, "%s = validate(%s%s);", target, mapping, defaultAndReplacements(step))
	case "DestinationSetFilterStep":
		w.line(depth, "if (%s) {", condition(step, "getArrayOrXmlLength(%s)"))
		ids := "[" + strings.Join(step.find("metaDataIds").texts(), ", ") + "]"
		actions := map[string]string{"REMOVE": "remove(" + ids + ")", "REMOVE_ALL_EXCEPT": "removeAllExcept(" + ids + ")"}
		w.line(depth+1, "destinationSet.%s;", cmp.Or(actions[step.text("behavior")], "removeAll()"))
		w.line(depth, "}")
	case "IteratorStep":
		index := w.loop(depth, step)
		for _, child := range stepsOf(step) {
			w.step(title, child, append(slices.Clip(indexes), index))
		}
		w.line(depth, "}")
	default:
		w.unsupported(title, step)
	}
}

func (w *stepWriter) loop(depth int, iterator *element) (index string) {
	index = iterator.text("properties/indexVariable")
	w.line(depth, "for (var %[1]s = 0; %[1]s < getArrayOrXmlLength(%[2]s); %[1]s++) {", index,
		iterator.text("properties/target"))
	return index
}

// expression makes what was typed in a step's box safe to follow with more code.
func expression(text string) string {
	text = strings.TrimRight(text, "; \t\r\n")
	lastLine := text[strings.LastIndex(text, "\n")+1:]
	if strings.Contains(lastLine, "//") && !stringToken().MatchString(lastLine) {
		return text + "\n"
	}
	return text
}

func inBrackets(expression string) string {
	if strings.HasPrefix(expression, "{") {
		return "(" + expression + ")"
	}
	return expression
}

func defaultAndReplacements(step *element) string {
	var pairs []string
	for _, pair := range step.find("replacements").all() {
		if len(pair.children) == 2 {
			pairs = append(pairs, "["+strings.Join(pair.texts(), ", ")+"]")
		}
	}
	fallback := expression(step.text("defaultValue"))
	switch {
	case len(pairs) > 0:
		return ", " + cmp.Or(fallback, "''") + ", [" + strings.Join(pairs, ", ") + "]"
	case fallback != "":
		return ", " + fallback
	}
	return ""
}

// pathOf splits tmp['OBX'][i]['OBX.5'] into the arguments of MessageBuilder.prepare.
func pathOf(target string, indexes []string) (path []string) {
	target, _ = rewrite(target) // the script as a whole reports a fault
	tree, err := parser.ParseFile(nil, "", target, 0, parser.WithDisableSourceMaps)
	if err != nil || len(tree.Body) != 1 {
		return nil
	}
	statement, ok := tree.Body[0].(*ast.ExpressionStatement)
	if !ok {
		return nil
	}
	for e := statement.Expression; ; {
		switch part := e.(type) {
		case *ast.DotExpression:
			path = append(path, quote(part.Identifier.Name.String()))
			e = part.Left
		case *ast.BracketExpression:
			member := strings.TrimSpace(target[part.LeftBracket : part.RightBracket-1])
			if slices.Contains(indexes, member) {
				member = "[" + member + "]"
			}
			path = append(path, member)
			e = part.Left
		case *ast.Identifier:
			path = append(path, nameOf(part))
			slices.Reverse(path)
			return path
		default:
			return nil
		}
	}
}

// condition writes the test of a Rule Builder or a Destination Set Filter. They differ in how they take a length.
func condition(step *element, length string) string {
	field := step.text("field")
	test, join := "", " || "
	switch step.text("condition") {
	case "EQUALS":
		test = "%s == %s"
	case "NOT_EQUAL":
		test, join = "%s != %s", " && "
	case "CONTAINS":
		test = "%s.indexOf(%s) != -1"
	case "NOT_CONTAIN":
		test, join = "%s.indexOf(%s) == -1", " && "
	case "NOT_EXIST":
		return fmt.Sprintf(length, field) + " == 0"
	default:
		return fmt.Sprintf(length, field) + " > 0"
	}
	values := step.find("values").texts()
	if len(values) == 0 {
		values = []string{"''"}
	}
	for i, value := range values {
		values[i] = fmt.Sprintf(test, field, value)
	}
	return strings.Join(values, join)
}

func (c *channel) filterScript(place string, filter *element) *script {
	rules := stepsOf(filter)
	if len(rules) == 0 {
		return nil
	}
	w := stepWriter{channel: c, place: place}
	if len(rules) == 1 {
		w.ruleBody(0, w.begin(0, "rule", 0, rules[0]), rules[0])
	} else {
		w.line(0, "return %s;", w.ruleFunctions(0, rules))
	}
	return newScript(place, w.code.String(), w.starts)
}

// ruleFunctions writes a function for each rule, and returns the expression that joins them.
func (w *stepWriter) ruleFunctions(depth int, rules []*element) string {
	var joined strings.Builder
	for i, rule := range rules {
		w.rules++
		name := "filterRule" + strconv.Itoa(w.rules)
		title := w.begin(depth, "rule", i, rule)
		w.line(depth, "var %s = function () {", name)
		w.ruleBody(depth+1, title, rule)
		w.line(depth, "};\n")
		if i > 0 && rule.text("operator") == "OR" {
			joined.WriteString(" || ")
		} else if i > 0 {
			joined.WriteString(" && ")
		}
		joined.WriteString(name + "() == true")
	}
	return joined.String()
}

func (w *stepWriter) ruleBody(depth int, title string, rule *element) {
	switch kindOf(rule) {
	case "JavaScriptRule", "JavaScriptStep":
		w.line(0, "%s", strings.TrimRight(rule.raw("script"), " \t\r\n"))
	case "RuleBuilderRule":
		w.line(depth, "return %s;", condition(rule, "%s.length"))
	case "IteratorRule":
		every := rule.is("properties/intersectIterations")
		w.line(depth, "var accepted = %t;", every)
		w.loop(depth, rule)
		if test := w.ruleFunctions(depth+1, stepsOf(rule)); test != "" {
			if every {
				test = "!(" + test + ")"
			}
			action := "accepted ="
			if rule.is("properties/breakEarly") {
				action = "return"
			}
			w.line(depth+1, "if (%s) %s %t;", test, action, !every)
		}
		w.line(depth, "}")
		w.line(depth, "return accepted;")
	default:
		w.unsupported(title, rule)
	}
}
