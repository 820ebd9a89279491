record Shape(int width, int height) { int area() { return width * height; } }
var shapes = IntStream.range(1, 8).mapToObj(it -> new Shape(it, 6)).toList();
String describe(Shape shape) { return label() + shape.area(); }
String label() { return "size "; }
System.out.println(describe(shapes.get(0)));
String label() { return "area "; }
System.out.println(describe(shapes.get(6)));
try { shapes.get(7); } catch (IndexOutOfBoundsException e) { System.out.println(e.getMessage()); }
/exit
