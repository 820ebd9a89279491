<%@ page contentType="text/html; charset=UTF-8" pageEncoding="UTF-8" session="false" %>
<%@ page import="java.math.BigDecimal, java.time.LocalDate, java.util.*" %>
<%!
    public static final class Item {
        private final String name;
        private final BigDecimal price;
        private final LocalDate added;

        Item(Random random) {
            name = Long.toString(random.nextLong() >>> 1, 36);
            price = BigDecimal.valueOf(random.nextInt(100_000), 2);
            added = LocalDate.ofEpochDay(15_000 + random.nextInt(4_000));
        }

        public String getName() { return name; }
        public BigDecimal getPrice() { return price; }
        public LocalDate getAdded() { return added; }
    }

    private final List<Item> items = new ArrayList<>();

    @Override
    public void jspInit() {
        Random random = new Random(1);
        for (int i = 0; i < 200; i++) items.add(new Item(random));
    }
%>
<%
    String search = request.getParameter("search");
    List<Item> found = items.stream().filter(item -> item.getName().contains(search))
            .sorted(Comparator.comparing(Item::getPrice)).limit(Integer.parseInt(request.getParameter("count"))).toList();
    BigDecimal total = BigDecimal.ZERO;
%>
<html><body><h1>The cheapest ${param.count + 0} — in €</h1><table>
<% for (Item item : found) { pageContext.setAttribute("item", item); total = total.add(item.getPrice()); %>
<tr><td>${item.name}</td><td>${item.price > 100 ? 'dear' : 'cheap'}</td><td><%= item.getAdded() %></td></tr>
<% } %>
</table><p><%= String.format(Locale.ROOT, "%,.2f for %d items", total, found.size()) %></p></body></html>
