console.log(new Date("March 7, 2021 10:00"), Date.parse("no date"));
