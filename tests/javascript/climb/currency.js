console.log(new Intl.NumberFormat("de-DE", { style: "currency", currency: "EUR" }).format(1234.5), new Date(0).toLocaleDateString());
